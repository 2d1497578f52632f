/* Collectives, on the arrays where they lie.
 *
 * A call's `context` is an array of communicators: first one of all the ranks, then one for each way of grouping
 * them, in which a rank's number is its place in its group. `sizes` starts with which of them to use, and with the
 * length of one message in items and in bytes. */
#include <mpi.h>

#define PYXLA_MPI_FUNCTION __attribute__((unused)) static int

enum { PYXLA_MPI_COMM, PYXLA_MPI_ITEMS, PYXLA_MPI_BYTES, PYXLA_MPI_MORE };

static MPI_Comm pyxla_mpi_comm(const pyxla_call *call) {
    return ((const MPI_Comm *)call->context)[call->sizes[PYXLA_MPI_COMM]];
}

PYXLA_MPI_FUNCTION pyxla_mpi_rank(const pyxla_call *call) {
    int rank = 0, status = MPI_Comm_rank(pyxla_mpi_comm(call), &rank);
    *(int32_t *)call->results[0] = rank;
    return status;
}

PYXLA_MPI_FUNCTION pyxla_mpi_all_reduce(const pyxla_call *call, MPI_Datatype type, MPI_Op op) {
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    return MPI_Allreduce(call->operands[0], call->results[0], items, type, op, pyxla_mpi_comm(call));
}

/* Several small arrays as one message. The rest of `sizes` has the bytes of each. */
PYXLA_MPI_FUNCTION pyxla_mpi_all_reduce_packed(const pyxla_call *call, MPI_Datatype type, MPI_Op op) {
    const int64_t *lengths = call->sizes + PYXLA_MPI_MORE, total = call->sizes[PYXLA_MPI_BYTES];
    char *message = call->scratch;
    for (int64_t n = 0, at = 0; at < total; at += lengths[n++]) {
        memcpy(message + at, call->operands[n], (size_t)lengths[n]);
    }
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    int status = MPI_Allreduce(MPI_IN_PLACE, message, items, type, op, pyxla_mpi_comm(call));
    for (int64_t n = 0, at = 0; at < total; at += lengths[n++]) {
        memcpy(call->results[n], message + at, (size_t)lengths[n]);
    }
    return status;
}

PYXLA_MPI_FUNCTION pyxla_mpi_reduce_scatter(const pyxla_call *call, MPI_Datatype type, MPI_Op op) {
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    return MPI_Reduce_scatter_block(call->operands[0], call->results[0], items, type, op, pyxla_mpi_comm(call));
}

PYXLA_MPI_FUNCTION pyxla_mpi_all_gather(const pyxla_call *call, MPI_Datatype type) {
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    return MPI_Allgather(call->operands[0], items, type, call->results[0], items, type, pyxla_mpi_comm(call));
}

PYXLA_MPI_FUNCTION pyxla_mpi_all_to_all(const pyxla_call *call, MPI_Datatype type) {
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    return MPI_Alltoall(call->operands[0], items, type, call->results[0], items, type, pyxla_mpi_comm(call));
}

PYXLA_MPI_FUNCTION pyxla_mpi_broadcast(const pyxla_call *call, MPI_Datatype type) {
    int place = 0, status = MPI_Comm_rank(pyxla_mpi_comm(call), &place);
    if (status != 0) return status;
    if (place == 0) memcpy(call->results[0], call->operands[0], (size_t)call->sizes[PYXLA_MPI_BYTES]);
    return MPI_Bcast(call->results[0], (int)call->sizes[PYXLA_MPI_ITEMS], type, 0, pyxla_mpi_comm(call));
}

/* The rest of `sizes` has each rank's target and source, or -1. A rank without a source gets zeros. */
PYXLA_MPI_FUNCTION pyxla_mpi_permute(const pyxla_call *call, MPI_Datatype type) {
    int rank = 0, status = MPI_Comm_rank(pyxla_mpi_comm(call), &rank);
    if (status != 0) return status;
    const int64_t *peers = call->sizes + PYXLA_MPI_MORE + 2 * rank;
    int target = peers[0] < 0 ? MPI_PROC_NULL : (int)peers[0], source = peers[1] < 0 ? MPI_PROC_NULL : (int)peers[1];
    if (source == MPI_PROC_NULL) memset(call->results[0], 0, (size_t)call->sizes[PYXLA_MPI_BYTES]);
    int items = (int)call->sizes[PYXLA_MPI_ITEMS];
    return MPI_Sendrecv(call->operands[0], items, type, target, 0, call->results[0], items, type, source, 0,
                        pyxla_mpi_comm(call), MPI_STATUS_IGNORE);
}
