/* Tells the pace of made-up calls, and prints the share of each phase's that ran on half of the threads. */
#include <stdio.h>
#include <stdlib.h>

#include "pace.h"

enum { CALLS = 400 };

int main(int count, char **words) {
    static pace program;
    for (char **phase = words + 1; phase < words + count; phase += 3) {
        int halved = 0;
        for (int call = 0; call < CALLS; call++) {
            bool is_halved = program.is_halved;
            note_call(&program, is_halved, atof(phase[is_halved]), atol(phase[2]));
            halved += is_halved;
        }
        printf("%g\n", (double)halved / CALLS);
    }
    return 0;
}
