/* The one way into a program, for the runtime and for exported code alike. It comes after frame.h and float_mode.h. */
static inline int pyxla_run_program(pyxla_program *program, const pyxla_frame *frame, int flush_subnormals) {
    pyxla_float_mode callers_mode = pyxla_get_float_mode(), flush = PYXLA_FLUSH_SUBNORMALS;
    pyxla_float_mode own_mode = flush_subnormals ? callers_mode | flush : callers_mode & ~flush;
    if (own_mode != callers_mode) pyxla_set_float_mode(own_mode); /* that stalls the processor, and XLA has done it */
    /* Called through a volatile pointer, so that no arithmetic can be inlined here and moved past a change of mode. */
    pyxla_program *volatile opaque = program;
    int status = opaque(frame);
    if (pyxla_get_float_mode() != callers_mode) pyxla_set_float_mode(callers_mode);
    return status;
}
