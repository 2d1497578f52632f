/* How a routine finds its task's share of a call. `count` is the number of elements that one task has. */

typedef ptrdiff_t idx;

/* Where each lane of a vector has a problem of its own, this many problems make a task. */
enum { GROUP = 16 };

INLINED idx least(idx a, idx b) { return a < b ? a : b; }
INLINED idx round_up(idx count, idx unit) { return (count + unit - 1) & -unit; } /* for a power of two */

/* The first three sizes say where the work space is, and the fourth is the size of the batch. */
INLINED idx batch_size(const pyxla_call *call) { return (idx)call->sizes[3]; }
INLINED idx size_at(const pyxla_call *call, int number) { return (idx)call->sizes[4 + number]; }

INLINED const scalar *operand(const pyxla_call *call, int number, idx count) {
    return (const scalar *)call->operands[number] + (idx)call->task * count;
}

INLINED scalar *result(const pyxla_call *call, int number, idx count) {
    return (scalar *)call->results[number] + (idx)call->task * count;
}

INLINED real *real_result(const pyxla_call *call, int number, idx count) {
    return (real *)call->results[number] + (idx)call->task * count;
}

INLINED int32_t *int_result(const pyxla_call *call, int number, idx count) {
    return (int32_t *)call->results[number] + (idx)call->task * count;
}

/* Scratch after what the GEMM packs into, or a last result for what is too large for that. */
INLINED void *work_space(const pyxla_call *call) {
    const idx words = (idx)call->sizes[0];
    if (words) return (uint64_t *)call->results[call->sizes[1]] + (idx)call->task * words;
    return (char *)call->scratch + call->sizes[2];
}
