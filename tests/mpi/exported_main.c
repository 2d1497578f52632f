/* Calls two exported programs on four ranks, rightly and wrongly, and prints what comes of it. */
#include <stdio.h>

#include "halves.h"
#include "other.h"

static _Alignas(64) unsigned char arena[HALVES_ARENA_BYTES + OTHER_ARENA_BYTES];

int main(void) {
    int rank;
    MPI_Comm backwards, pair;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &backwards);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);

    float x = (float)(rank + 1), sum[3], squares, next[3];
    int mixed = rank == 3 ? other_run(arena, MPI_COMM_WORLD, &x, sum)
                          : halves_run(arena, MPI_COMM_WORLD, &x, sum, &squares, next);
    int small = halves_run(arena, pair, &x, sum, &squares, next);
    int status = 0;
    for (int n = 0; n < 3; n++) status |= halves_run(arena, n ? MPI_COMM_WORLD : backwards, &x, sum + n, &squares, next + n);
    printf("rank %d: %d %d %d, %g %g, %g %g\n", rank, mixed == HALVES_OTHER_PROGRAM, small == HALVES_WRONG_SIZE, status,
           sum[2], squares, next[2], next[0]);

    MPI_Comm_free(&backwards);
    MPI_Comm_free(&pair);
    MPI_Finalize();
    return 0;
}
