/* The firmware: runs the exported keyword spotter on each recorded input, and reports its scores. */
#include "board.h"
#include "spotter.h"
#include "spotter_data.h"

static _Alignas(SPOTTER_ARENA_ALIGNMENT) unsigned char arena[SPOTTER_ARENA_BYTES];

int main(void) {
    uint32_t cycles = 0;
    for (int number = 0; number < INPUTS; number++) {
        int32_t scores[SPOTTER_RESULT_SIZE];
        board_lap_cycles();
        int status = spotter_run(arena, inputs[number], scores);
        cycles = board_lap_cycles();
        if (status != SPOTTER_OK) return status;
        board_report("scores", scores, SPOTTER_RESULT_SIZE);
    }
    uint32_t stack_bytes = board_deepest_stack();
    board_report("cycles", &cycles, 1);
    board_report("stack", &stack_bytes, 1);
    return 0;
}
