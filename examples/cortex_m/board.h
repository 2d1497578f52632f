/* All that the firmware needs of the board, an STM32F405. */
#include <stdint.h>

/* Sends the host a line: the label, then `count` 32-bit words in hexadecimal. */
void board_report(const char *label, const void *words, int count);

/* The processor's cycles since the last call, up to 2^24. */
uint32_t board_lap_cycles(void);

/* The most bytes of stack that were in use at once since the reset. */
uint32_t board_deepest_stack(void);
