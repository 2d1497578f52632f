/* One pair of sequences. After step i, row[j] is the distance from the first i elements of a to the first j of b. */
static int edit_distance(const pyxla_call *call) {
    const size_t m = (size_t)call->sizes[0], n = (size_t)call->sizes[1], pair = (size_t)call->task;
    const int32_t *a = (const int32_t *)call->operands[0] + pair * m;
    const int32_t *b = (const int32_t *)call->operands[1] + pair * n;
    int32_t *row = (int32_t *)call->scratch;

    for (size_t j = 0; j <= n; j++) row[j] = (int32_t)j;
    for (size_t i = 0; i < m; i++) {
        int32_t diagonal = row[0]++;
        for (size_t j = 0; j < n; j++) {
            const int32_t substituted = diagonal + (a[i] != b[j]);
            const int32_t shifted = (row[j] < row[j + 1] ? row[j] : row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = substituted < shifted ? substituted : shifted;
        }
    }
    ((int32_t *)call->results[0])[pair] = row[n];
    return 0;
}
