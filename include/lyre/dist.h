/* Several processes, or ranks, working as one under mpirun. Link liblyre-dist as well as liblyre.
 * It loads MPI only when it is needed, so a program also runs alone where there is no MPI.
 *
 * Together  Unless it says otherwise, every rank of a communicator must call a function, with
 *           matching arguments. A mismatch, or a failure on one rank, fails on all of them with the
 *           same message, which names the rank; and the communicator stays usable.
 * Time      No call waits for another rank for longer than the communicator's time limit. If that
 *           passes, or MPI or NCCL fails, the communicator is broken: later calls fail at once, MPI
 *           may still hold the call's buffers, and the caller should report and abort.
 * Threads   One thread at a time may use this header, whatever the communicator. */
#ifndef LYRE_DIST_H
#define LYRE_DIST_H

#include <lyre/doctor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Communicators ------------------------------------------------------------------------ */

typedef struct lyre_comm lyre_comm;

typedef struct lyre_comm_options {
    size_t size; /* sizeof(lyre_comm_options) */
    /* The address of an MPI_Comm whose ranks to take; it is duplicated. By default the ranks are
     * all that the launcher started, and MPI is started if the caller has not done so. */
    const void *mpi_comm;
    double time_limit; /* in seconds; by default 600 */
} lyre_comm_options;

/* `options` may be NULL. With no launcher, the communicator has one rank and does without MPI. */
LYRE_API lyre_status lyre_comm_create(const lyre_comm_options *options, lyre_comm **comm,
                                      lyre_error *error);

/* Groups the ranks that give the same `color`, in the order of their keys and then of their ranks.
 * A negative color gives NULL. A group has its parent's time limit and device. */
LYRE_API lyre_status lyre_comm_split(lyre_comm *comm, int color, int key, lyre_comm **group,
                                     lyre_error *error);

/* If Lyre started MPI, the last of these ends it, and it cannot start again. NULL is ignored. */
LYRE_API void lyre_comm_free(lyre_comm *comm);

/* Called by one rank: ends every process of the job, this one too, with an exit status. */
LYRE_API void lyre_comm_abort(lyre_comm *comm, int exit_status);

typedef struct lyre_comm_info {
    int rank, size;
    int local_rank, local_size; /* among the ranks on this host */
    int host_count;
    const char *host;
    const char *mpi; /* such as "Open MPI v4.1.4", or "" if MPI is not in use */
    bool broken;
    /* Set when a device is chosen; NULL and 0 before that. */
    const char *backend;
    int device;
    int threads; /* this rank's share of the cores */
    /* What carries device tensors, once one has been carried: "NCCL 2.28.9" or "host memory". */
    const char *carrier;
} lyre_comm_info;

/* Called by any rank. It lives as long as the communicator, and stays up to date. */
LYRE_API const lyre_comm_info *lyre_comm_describe(const lyre_comm *comm);

/* Takes the outcome of something that each rank did by itself, with the message in `error` if it
 * failed. Every rank gets LYRE_OK, or else the failure of the lowest rank that had one. */
LYRE_API lyre_status lyre_comm_agree(lyre_comm *comm, lyre_status status, lyre_error *error);

LYRE_API lyre_status lyre_comm_barrier(lyre_comm *comm, lyre_error *error);

/* ---- Devices ------------------------------------------------------------------------------ */

/* Gives each rank a device of a backend, whose name may be NULL for "auto". A host's ranks take
 * those that they can see in turn, from `first_device` on. The backend must be the same on all. */
LYRE_API lyre_status lyre_comm_choose_device(lyre_comm *comm, const char *backend, int first_device,
                                             lyre_error *error);

/* These three are for a rank by itself, so that a program needs no GPU library of its own. The
 * first gives a buffer in its `memory` to a tensor that has a type and a shape. */
LYRE_API lyre_status lyre_comm_allocate(lyre_comm *comm, lyre_tensor *tensor, lyre_error *error);

/* Frees that buffer, if there is one, and sets `data` to NULL. */
LYRE_API void lyre_comm_release(lyre_comm *comm, lyre_tensor *tensor);

/* Copies between tensors of one type and count, of which at least one is in host memory. */
LYRE_API lyre_status lyre_comm_copy(lyre_comm *comm, const lyre_tensor *from, const lyre_tensor *to,
                                    lyre_error *error);

/* ---- Collectives -------------------------------------------------------------------------- */

/* Only a tensor's type, count and memory must match between ranks, not its shape. A device tensor
 * is on the rank's chosen device, needs only the alignment of its elements, and must not be in use
 * by queued work. A call returns when its result is in place. `from` and `to` are in the same kind
 * of memory, and must not overlap, except that those of a reduce or an all-reduce may be the same.
 */

/* Floats are combined in no fixed order. A mean is for floats; booleans have only min and max. */
typedef enum lyre_combine {
    LYRE_COMBINE_SUM = 0,
    LYRE_COMBINE_MEAN = 1,
    LYRE_COMBINE_PRODUCT = 2,
    LYRE_COMBINE_MIN = 3,
    LYRE_COMBINE_MAX = 4
} lyre_combine;

LYRE_API lyre_status lyre_comm_broadcast(lyre_comm *comm, const lyre_tensor *tensor, int root,
                                         lyre_error *error);

/* `to` is ignored except on the root, and may be NULL elsewhere. */
LYRE_API lyre_status lyre_comm_reduce(lyre_comm *comm, const lyre_tensor *from,
                                      const lyre_tensor *to, lyre_combine combine, int root,
                                      lyre_error *error);

LYRE_API lyre_status lyre_comm_all_reduce(lyre_comm *comm, const lyre_tensor *from,
                                          const lyre_tensor *to, lyre_combine combine,
                                          lyre_error *error);

/* `to` gets every rank's `from`, one after another. */
LYRE_API lyre_status lyre_comm_all_gather(lyre_comm *comm, const lyre_tensor *from,
                                          const lyre_tensor *to, lyre_error *error);

/* `from` has a part for each rank, whose `to` gets that part combined over all ranks. */
LYRE_API lyre_status lyre_comm_reduce_scatter(lyre_comm *comm, const lyre_tensor *from,
                                              const lyre_tensor *to, lyre_combine combine,
                                              lyre_error *error);

/* Called by two ranks, with host tensors of one type and count. Each waits for the other. */
LYRE_API lyre_status lyre_comm_send(lyre_comm *comm, const lyre_tensor *tensor, int receiver,
                                    lyre_error *error);
LYRE_API lyre_status lyre_comm_receive(lyre_comm *comm, const lyre_tensor *tensor, int sender,
                                       lyre_error *error);

/* ---- Models ------------------------------------------------------------------------------- */

/* Gives every rank the model at rank 0's `path`. A rank that lacks the same files at the same paths
 * receives them, and keeps them in $TMPDIR while it loads. `options` may be NULL. */
LYRE_API lyre_status lyre_comm_load_model(lyre_comm *comm, const char *path,
                                          const lyre_model_options *options, lyre_model **model,
                                          lyre_error *error);

/* lyre_comm_choose_device with the options' backend and device, then lyre_session_create on that
 * device, by default with the rank's share of the cores. All ranks must turn out to have the same
 * precision and versions of CUDA and cuDNN. */
LYRE_API lyre_status lyre_comm_create_session(lyre_comm *comm, lyre_model *model,
                                              const lyre_session_options *options,
                                              lyre_session **session, lyre_error *error);

/* Runs one batch, split along its first axis. `inputs` and `outputs` have a tensor for each of the
 * model's, in its order, on the host or the device. Every rank gives the whole batch, reads only
 * its share, and gets all of the outputs. If the model's batch size is fixed, a rank runs it as
 * often as its share needs. What was bound to the session must be bound again afterwards. */
LYRE_API lyre_status lyre_comm_run(lyre_comm *comm, lyre_session *session,
                                   const lyre_tensor *inputs, const lyre_tensor *outputs,
                                   lyre_error *error);

/* ---- Diagnoses ---------------------------------------------------------------------------- */

typedef struct lyre_comm_diagnosis lyre_comm_diagnosis;

/* Has each rank run lyre_diagnose for the GPU that it would take, compares them, and times an
 * all-reduce. `backend` is "auto", "cpu", "cuda", "cudnn" or NULL; if it works on every rank, it
 * is chosen as by lyre_comm_choose_device. A broken set-up is no failure of this call. */
LYRE_API lyre_status lyre_comm_diagnose(lyre_comm *comm, const char *backend,
                                        const lyre_diagnosis_options *options,
                                        lyre_comm_diagnosis **diagnosis, lyre_error *error);

/* The rest are for a rank by itself. NULL is ignored. */
LYRE_API void lyre_comm_diagnosis_free(lyre_comm_diagnosis *diagnosis);

typedef struct lyre_comm_verdict {
    bool works;                /* on every rank, and between them */
    const lyre_diagnosis *own; /* this rank's */
    size_t bytes;              /* of the all-reduce that was timed */
    double host_seconds;
    double device_seconds; /* 0 unless one went through the backend's communicator */
    const char *carrier;   /* that one's, such as "NCCL 2.28.9", or "" */
} lyre_comm_verdict;

typedef struct lyre_rank_report {
    const char *host;
    bool works;      /* by itself */
    int device;      /* -1 if it has no GPU */
    const char *gpu; /* its name and its place on the bus, or "" */
    int threads;
    const char *versions; /* of MPI, and with a GPU, of NVIDIA's libraries */
    const char *network;  /* the interface that NCCL would take, such as "eth0 10.0.0.2", or "" */
} lyre_rank_report;

/* What these return lives as long as the diagnosis, and an index past the last gives NULL. The
 * findings are those that the other ranks add to rank 0's own, and then those about all of them,
 * whose backend is "ranks". */
LYRE_API const lyre_comm_verdict *lyre_comm_diagnosis_verdict(const lyre_comm_diagnosis *diagnosis);
LYRE_API const lyre_rank_report *lyre_comm_diagnosis_rank(const lyre_comm_diagnosis *diagnosis,
                                                          size_t index);
LYRE_API const lyre_finding *lyre_comm_diagnosis_finding(const lyre_comm_diagnosis *diagnosis,
                                                         size_t index);

#ifdef __cplusplus
}
#endif

#endif
