/* gcc sets up its back end at the first function, which takes as long as a small kernel does. A function in gcc's own RTL
 * has it do so at once, while it would only wait for its source. This one leaves nothing in the object file. */
#if __GNUC__ >= 9
static void __RTL pyxla_warm_up(void) {
    (function "pyxla_warm_up" (insn-chain))
}
#endif
