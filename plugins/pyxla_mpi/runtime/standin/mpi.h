/* Stands in for <mpi.h> in code that is compiled to run from Python.
 *
 * That code must use the very library that mpi4py loaded, whose header and `mpicc` may be missing or may be another
 * MPI's. So each name here is a field of a table, which library.py fills from mpi4py and puts just before the
 * communicators at `call->context`. All that is fixed at compile time is whether a handle is an int or a pointer. */
#pragma once

typedef PYXLA_MPI_HANDLE pyxla_mpi_handle;
typedef pyxla_mpi_handle MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request;

typedef struct {
    int (*Comm_rank)(MPI_Comm, int *);
    int (*Allreduce)(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);
    int (*Reduce_scatter_block)(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);
    int (*Allgather)(const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm);
    int (*Alltoall)(const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm);
    int (*Bcast)(void *, int, MPI_Datatype, int, MPI_Comm);
    int (*Sendrecv)(const void *, int, MPI_Datatype, int, int, void *, int, MPI_Datatype, int, int, MPI_Comm, void *);
    int (*Iallreduce)(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *);
    int (*Wait)(MPI_Request *, void *);
    intptr_t IN_PLACE, PROC_NULL;
    intptr_t BYTE, INT32_T, INT64_T, FLOAT, DOUBLE;
    intptr_t SUM, PROD, MAX, MIN, BAND, BOR, BXOR;
    int64_t *ticket, *answer; /* for roll_call.h */
} pyxla_mpi_library;

#define PYXLA_MPI ((const pyxla_mpi_library *)call->context)[-1]

#define MPI_Comm_rank PYXLA_MPI.Comm_rank
#define MPI_Allreduce PYXLA_MPI.Allreduce
#define MPI_Reduce_scatter_block PYXLA_MPI.Reduce_scatter_block
#define MPI_Allgather PYXLA_MPI.Allgather
#define MPI_Alltoall PYXLA_MPI.Alltoall
#define MPI_Bcast PYXLA_MPI.Bcast
#define MPI_Sendrecv PYXLA_MPI.Sendrecv
#define MPI_Iallreduce PYXLA_MPI.Iallreduce
#define MPI_Wait PYXLA_MPI.Wait

#define MPI_IN_PLACE ((void *)PYXLA_MPI.IN_PLACE)
#define MPI_PROC_NULL ((int)PYXLA_MPI.PROC_NULL)
#define MPI_STATUS_IGNORE ((int64_t[16]){0}) /* mpi4py does not give the real one; this has room for any status */

#define MPI_BYTE ((MPI_Datatype)PYXLA_MPI.BYTE)
#define MPI_INT32_T ((MPI_Datatype)PYXLA_MPI.INT32_T)
#define MPI_INT64_T ((MPI_Datatype)PYXLA_MPI.INT64_T)
#define MPI_FLOAT ((MPI_Datatype)PYXLA_MPI.FLOAT)
#define MPI_DOUBLE ((MPI_Datatype)PYXLA_MPI.DOUBLE)

#define MPI_SUM ((MPI_Op)PYXLA_MPI.SUM)
#define MPI_PROD ((MPI_Op)PYXLA_MPI.PROD)
#define MPI_MAX ((MPI_Op)PYXLA_MPI.MAX)
#define MPI_MIN ((MPI_Op)PYXLA_MPI.MIN)
#define MPI_BAND ((MPI_Op)PYXLA_MPI.BAND)
#define MPI_BOR ((MPI_Op)PYXLA_MPI.BOR)
#define MPI_BXOR ((MPI_Op)PYXLA_MPI.BXOR)
