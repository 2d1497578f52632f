/* What an exported call does before its program starts: a roll call, and then finding the program's communicators.
 * They are made on first use, and kept as an attribute of the caller's communicator until that is freed. */
#include <stdlib.h>

static int pyxla_mpi_release(MPI_Comm comm, int keyval, void *value, void *unused) {
    (void)comm, (void)keyval, (void)unused;
    MPI_Comm *own = value;
    int is_over = 0;
    MPI_Finalized(&is_over); /* some libraries delete the world's attributes only then */
    for (int n = 0; n < PYXLA_MPI_GROUPINGS && !is_over; n++) {
        if (own[n] != MPI_COMM_NULL) MPI_Comm_free(&own[n]);
    }
    free(own);
    return MPI_SUCCESS;
}

/* The attribute's key, which is the model's only global state. If two threads make one, the first to finish wins. */
static int pyxla_mpi_keyval(void) {
    static int shared = MPI_KEYVAL_INVALID;
    int known = __atomic_load_n(&shared, __ATOMIC_ACQUIRE), made = MPI_KEYVAL_INVALID;
    if (known != MPI_KEYVAL_INVALID) return known;
    if (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, pyxla_mpi_release, &made, NULL) != MPI_SUCCESS) return known;
    if (__atomic_compare_exchange_n(&shared, &known, made, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return made;
    MPI_Comm_free_keyval(&made);
    return known;
}

static int pyxla_mpi_connect(MPI_Comm comm, int keyval, void **context) {
    MPI_Comm *own = malloc(PYXLA_MPI_GROUPINGS * sizeof(MPI_Comm));
    if (own == NULL) return PYXLA_MPI_FAILED;
    int rank = 0, status = MPI_Comm_rank(comm, &rank);
    for (int n = 0; n < PYXLA_MPI_GROUPINGS; n++) {
        const int *seat = pyxla_mpi_seats[n][rank];
        own[n] = MPI_COMM_NULL;
        if (status == MPI_SUCCESS) status = MPI_Comm_split(comm, seat[0], seat[1], &own[n]);
    }
    if (status == MPI_SUCCESS && MPI_Comm_set_attr(comm, keyval, own) == MPI_SUCCESS) {
        *context = own;
        return 0;
    }
    pyxla_mpi_release(comm, keyval, own, NULL);
    return PYXLA_MPI_FAILED;
}

static int pyxla_enter(MPI_Comm comm, void **context) {
    /* Both maxima are a rank's own only if all ranks have the same key. */
    int64_t own[] = {PYXLA_MPI_KEY, -PYXLA_MPI_KEY}, largest[2];
    if (comm == MPI_COMM_NULL) return PYXLA_MPI_WRONG_SIZE;
    if (MPI_Allreduce(own, largest, 2, MPI_INT64_T, MPI_MAX, comm) != MPI_SUCCESS) return PYXLA_MPI_FAILED;
    if (largest[0] != own[0] || largest[1] != own[1]) return PYXLA_MPI_OTHER_PROGRAM;

    int size = 0, is_found = 0, keyval = pyxla_mpi_keyval();
    if (MPI_Comm_size(comm, &size) != MPI_SUCCESS || keyval == MPI_KEYVAL_INVALID) return PYXLA_MPI_FAILED;
    if (size != PYXLA_MPI_RANKS) return PYXLA_MPI_WRONG_SIZE;
    if (MPI_Comm_get_attr(comm, keyval, context, &is_found) != MPI_SUCCESS) return PYXLA_MPI_FAILED;
    return is_found ? 0 : pyxla_mpi_connect(comm, keyval, context);
}
