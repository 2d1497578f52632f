/* The machine's vector of reals, which may sit at any real's address. Only the LARGE variant of a routine has lanes. */

#if defined(LARGE) && PYXLA_VECTOR_BYTES
typedef real vector __attribute__((vector_size(PYXLA_VECTOR_BYTES), aligned(sizeof(real)), may_alias));
#else
typedef real vector;
#endif

enum { LANES = sizeof(vector) / sizeof(real) };
