/* The roll call of world.py, for a call from Python: in C it takes a fraction of the time. */
#include <mpi.h>

enum { PYXLA_MPI_TICKET_LENGTH = 3 };

/* Whether all ranks are about to run this program. If not, the answer that tells why is left for Python. */
static int pyxla_mpi_all_agree(const pyxla_call *call) {
    const int64_t *ticket = PYXLA_MPI.ticket;
    int64_t *answer = PYXLA_MPI.answer;
    MPI_Comm all = *(const MPI_Comm *)call->context;
    /* A rank that compiles or exits meanwhile answers without blocking, and MPI matches only like with like. */
    MPI_Request request;
    return MPI_Iallreduce(ticket, answer, PYXLA_MPI_TICKET_LENGTH, MPI_INT64_T, MPI_MAX, all, &request) == 0 &&
           MPI_Wait(&request, MPI_STATUS_IGNORE) == 0 &&
           memcmp(answer, ticket, sizeof(int64_t[PYXLA_MPI_TICKET_LENGTH])) == 0;
}
