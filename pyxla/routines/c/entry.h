/* The arena's bytes hold other types before and after this call, so no access may be moved across its ends. */
static int ROUTINE_entry(const pyxla_call *call) {
    __asm__ __volatile__("" ::: "memory");
    ROUTINE(call);
    __asm__ __volatile__("" ::: "memory");
    return 0;
}
