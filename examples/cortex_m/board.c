/* Start-up code, and output by semihosting, which a debugger or an emulator serves. */
#include "board.h"

#include <string.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };
enum { UNUSED_STACK = 0x5a5a5a5a };

/* From board.ld. */
extern uint32_t data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);

static void ask_host(uint32_t request, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = request;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_report(const char *label, const void *words, int count) {
    ask_host(WRITE_TEXT, (uintptr_t)label);
    for (int number = 0; number < count; number++) {
        uint32_t word;
        memcpy(&word, (const char *)words + sizeof word * number, sizeof word);
        char text[] = " 00000000";
        for (int digit = 8; word != 0; digit--, word >>= 4) text[digit] = "0123456789abcdef"[word & 15];
        ask_host(WRITE_TEXT, (uintptr_t)text);
    }
    ask_host(WRITE_TEXT, (uintptr_t)"\n");
}

uint32_t board_lap_cycles(void) {
    volatile struct { uint32_t control, reload, current; } *sys_tick = (void *)0xe000e010; /* it counts down */
    uint32_t cycles = sys_tick->reload - sys_tick->current;
    sys_tick->reload = 0xffffff;
    sys_tick->current = 0;
    sys_tick->control = 5; /* on, with the processor's clock */
    return cycles;
}

uint32_t board_deepest_stack(void) {
    const uint32_t *word = bss_end;
    while (*word == UNUSED_STACK) word++;
    return (uintptr_t)stack_top - (uintptr_t)word;
}

void reset(void) {
    volatile uint32_t *coprocessor_access = (uint32_t *)0xe000ed88;
    *coprocessor_access |= 0xf << 20; /* turns the floating-point unit on */
    __asm__ volatile("dsb; isb");

    memcpy(data_start, data_in_flash, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    uint32_t *stack;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (volatile uint32_t *word = bss_end; word < stack; word++) *word = UNUSED_STACK;

    ask_host(EXIT, main() == 0 ? EXIT_SUCCEEDED : EXIT_FAILED);
}

static void fault(void) { ask_host(EXIT, EXIT_FAILED); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
