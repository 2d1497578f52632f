/* minilm ID ... prints the embedding of the sentence with those token ids. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "minilm.h"

enum { LENGTH = MINILM_INPUT_IDS_SIZE, WIDTH = MINILM_LAST_HIDDEN_STATE_SIZE / LENGTH };

static _Alignas(MINILM_ARENA_ALIGNMENT) unsigned char arena[MINILM_ARENA_BYTES];
static float states[LENGTH * WIDTH];

static int fail(const char *complaint) {
    fprintf(stderr, "minilm: %s\n", complaint);
    return 1;
}

int main(int argc, char **argv) {
    const int count = argc - 1;
    if (count < 1 || count > LENGTH) return fail("give at least one token id, and no more than the model was sized for");
    int64_t ids[LENGTH] = {0}, mask[LENGTH] = {0}, types[LENGTH] = {0};
    for (int i = 0; i < count; i++) {
        char *end;
        ids[i] = strtoll(argv[1 + i], &end, 10);
        mask[i] = 1;
        if (end == argv[1 + i] || *end != '\0' || ids[i] < 0) return fail("a token id is a whole number");
    }

    const clock_t start = clock();
    if (minilm_run(arena, ids, mask, types, states) != MINILM_OK) return fail("a token id is not in the vocabulary");
    fprintf(stderr, "%.2f ms\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC);

    float sums[WIDTH] = {0}, squares = 0;
    for (int j = 0; j < WIDTH; j++) {
        for (int i = 0; i < count; i++) sums[j] += states[i * WIDTH + j];
        squares += sums[j] * sums[j];
    }
    for (int j = 0; j < WIDTH; j++) printf("%.6f%c", sums[j] / sqrtf(squares), j + 1 < WIDTH ? ' ' : '\n');
    return 0;
}
