/* Counts the executions of `rng` instructions. Only a program that has one keeps this state outside its arena. */

HELPER void draw(const pyxla_call *call) {
    static uint32_t draws;
    *(uint32_t *)call->results[0] = __atomic_fetch_add(&draws, 1, __ATOMIC_RELAXED);
}
