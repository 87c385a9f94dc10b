/* A session, as the runtime's files share it. */
#ifndef LYRE_RUNTIME_SESSION_H
#define LYRE_RUNTIME_SESSION_H

#include "runtime/model.h"

/* Memory that only ever grows. */
typedef struct reservation {
    void *memory;
    size_t bytes;
} reservation;

typedef struct output_slot {
    lyre_tensor bound; /* the caller's buffer, if its data is not NULL */
    /* Otherwise the result goes to `own`. While an input points into that, the two change places.
     */
    reservation own, spare;
} output_slot;

struct lyre_session {
    lyre_model *model;
    const network *network;
    lyre_session_options options;
    target target;
    void *stream;     /* on the target's device */
    void *cpu_stream; /* if that is not the CPU, made when a plan first needs it */

    lyre_tensor *inputs; /* with dtype 0 until they are set */
    output_slot *outputs;
    lyre_memory *output_memory;

    plan *plan;
    reservation arenas[2]; /* by lyre_memory */
    char **bases;          /* see plan.h */
    bool queued;           /* the device has work that has not been waited for */
    enum {
        SESSION_UNPREPARED,
        SESSION_PREPARED,
        SESSION_RAN
    } state;

    lyre_observer_fn observer;
    void *observer_context;
    reservation observed; /* on the host, for the result that the observer is shown */

    reservation seconds; /* a double per step, when profiling */
    lyre_session_info info;
    lyre_step_info step_info;
};

/* The device whose memory is of this kind. */
static inline const device *session_device(const lyre_session *session, lyre_memory memory)
{
    return memory == LYRE_MEMORY_HOST ? session->target.cpu : session->target.device;
}

/* Returns when no work is queued. */
lyre_status session_settle(lyre_session *session, lyre_error *error);

/* Makes a reservation hold at least `bytes`. Its contents are not kept. */
lyre_status session_reserve(lyre_session *session, lyre_memory memory, reservation *reservation,
                            size_t bytes, lyre_error *error);

/* Shows the observer the result of a kernel that has just been launched. */
lyre_status session_show(lyre_session *session, const step *step, lyre_error *error);

/* Makes ready to run on the tensors now bound: the plan, memory, and the table of bases. */
lyre_status session_prepare(lyre_session *session, bool patient, lyre_error *error);

#define fail_null(error) fail(error, LYRE_ERROR_ARGUMENT, "%s was given NULL", __func__)

/* Backends always have somewhere to write an error, though callers need not. */
#define ERROR_OR_SPARE(error) ((error) ? (error) : &(lyre_error){0})

#endif
