/* Two 16-bit integers in one register, which Arm's DSP extension (Cortex-M4, M7, M33) multiplies at once.
 * Elsewhere a compiler takes the pairs apart again, and is left with plain multiplies. */
typedef s16 pair __attribute__((vector_size(4)));

#if defined(__ARM_FEATURE_SIMD32)
#define WIDEN_BYTES(instruction, word) __extension__({ u32 both; __asm__(instruction : "=r"(both) : "r"((u32)(word))); (pair)both; })
#define EVEN_BYTES_S8(word) WIDEN_BYTES("sxtb16 %0, %1", word)
#define EVEN_BYTES_U8(word) WIDEN_BYTES("uxtb16 %0, %1", word)
#define ODD_BYTES_S8(word) WIDEN_BYTES("sxtb16 %0, %1, ror #8", word)
#define ODD_BYTES_U8(word) WIDEN_BYTES("uxtb16 %0, %1, ror #8", word)
#define PAIRS_MULTIPLY_ADD(a, b, total) __builtin_arm_smlad((s32)(a), (s32)(b), total)
#else
#define EVEN_BYTES_S8(word) ((pair){(word)[0], (word)[2]})
#define ODD_BYTES_S8(word) ((pair){(word)[1], (word)[3]})
#define EVEN_BYTES_U8 EVEN_BYTES_S8
#define ODD_BYTES_U8 ODD_BYTES_S8
#define PAIRS_MULTIPLY_ADD(a, b, total) ((s32)((u32)(total) + (u32)((a)[0] * (b)[0] + (a)[1] * (b)[1])))
#endif
