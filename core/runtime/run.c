/* Running a plan's steps. */
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "runtime/session.h"

lyre_status session_settle(lyre_session *session, lyre_error *error)
{
    if (!session->queued)
        return LYRE_OK;
    session->queued = false;
    lyre_status status = session->target.device->table->wait(session->stream, error);
    if (status)
        session->state = SESSION_UNPREPARED;
    return status;
}

static lyre_status launch(lyre_session *session, const step *step, lyre_error *error)
{
    void *stream = step->device == session->target.device ? session->stream : session->cpu_stream;
    void *output = address_resolve(step->output, session->bases);
    if (!step->kernel.run)
        return step->device->table->copy(stream, step->direction, output,
                                         address_resolve(step->inputs[0], session->bases),
                                         step->bytes, error);

    void *inputs[LYRE_MAX_INPUTS];
    for (int i = 0; i < step->node.input_count; i++)
        inputs[i] = address_resolve(step->inputs[i], session->bases);
    lyre_launch launch = {.node = &step->node,
                          .state = step->kernel.state,
                          .inputs = inputs,
                          .outputs = &output,
                          .scratch = address_resolve(step->scratch, session->bases),
                          .stream = stream};
    return step->kernel.run(&launch, error);
}

static bool waits_for_each_step(const lyre_session *session)
{
    return session->options.profile || session->options.step_by_step || session->observer;
}

static lyre_status run_step(lyre_session *session, const step *step, lyre_error *error)
{
    if (device_memory(step->device) == LYRE_MEMORY_HOST)
        TRY(session_settle(session, error));
    else
        session->queued = true;
    double start = session->options.profile ? clock_seconds() : 0;
    lyre_status status = launch(session, step, error);
    if (!status && waits_for_each_step(session))
        status = session_settle(session, error);
    if (session->options.profile)
        ((double *)session->seconds.memory)[step - session->plan->steps] += clock_seconds() - start;
    if (status)
        error_prepend(error, "node '%s' (%s): ", step->info.node, step->info.op);
    else if (session->observer && step->kernel.run)
        status = session_show(session, step, error);
    return status;
}

/* Steps that follow each other. */
typedef struct stretch {
    lyre_session *session;
    const step *first, *end;
} stretch;

static lyre_status run_stretch(void *context, lyre_error *error)
{
    const stretch *s = context;
    for (const step *step = s->first; step < s->end; step++)
        TRY(run_step(s->session, step, error));
    return LYRE_OK;
}

static bool can_replay(const lyre_session *session, const step *step)
{
    return step->kernel.run && step->device->table->replay && !waits_for_each_step(session);
}

/* Covers every address on the device that the plan's kernels can be given. */
static uint64_t replay_key(const lyre_session *session)
{
    const network *network = session->network;
    char *const *ports = session->bases + BASE_PORTS;
    uint64_t key = hash_word(session->plan->serial, (uintptr_t)session->bases[BASE_DEVICE_ARENA]);
    for (size_t i = 0; i < network->input_count + network->output_count; i++) {
        lyre_memory memory = i < network->input_count
                                 ? session->inputs[i].memory
                                 : session->output_memory[i - network->input_count];
        if (memory == LYRE_MEMORY_DEVICE)
            key = hash_word(key, (uintptr_t)ports[i]);
    }
    return key;
}

static lyre_status run_steps(lyre_session *session, lyre_error *error)
{
    const step *end = session->plan->steps + session->plan->step_count;
    for (stretch s = {session, session->plan->steps, NULL}; s.first < end; s.first = s.end) {
        s.end = s.first + 1;
        if (!can_replay(session, s.first)) {
            TRY(run_step(session, s.first, error));
            continue;
        }
        while (s.end < end && can_replay(session, s.end))
            s.end++;
        session->queued = true;
        uint64_t key = hash_word(replay_key(session), s.first - session->plan->steps);
        TRY(s.first->device->table->replay(session->stream, key, run_stretch, &s, error));
    }
    session->info.profiled_runs += session->options.profile;
    return LYRE_OK;
}

static lyre_status check_inputs_bound(const lyre_session *session, lyre_error *error)
{
    for (size_t i = 0; i < session->network->input_count; i++) {
        const lyre_tensor *input = &session->inputs[i];
        const lyre_port *port = &session->network->inputs[i];
        if (!input->data && (!input->dtype || input->bytes))
            return fail(
                error, LYRE_ERROR_INPUT, "input '%s': expected %s data of shape %s, found none",
                port->name, lyre_dtype_name(port->dtype),
                port->rank < 0 ? "?" : shape_format(port->rank, port->shape, port->dim_names).text);
    }
    return LYRE_OK;
}

static void notify(void (*hook)(void *stream), void *stream)
{
    if (hook && stream)
        hook(stream);
}

static lyre_status enqueue(lyre_session *session, lyre_error *error)
{
    if (session->options.plan_for)
        return fail(error, LYRE_ERROR_ARGUMENT, "this session only plans for sm_%d, and cannot run",
                    session->options.plan_for);
    session->state = SESSION_UNPREPARED;
    TRY(check_inputs_bound(session, error));
    TRY(session_prepare(session, false, error));

    const target *target = &session->target;
    notify(target->device->table->enter, session->stream);
    notify(target->cpu->table->enter, session->cpu_stream);
    lyre_status status = run_steps(session, error);
    notify(target->cpu->table->leave, session->cpu_stream);
    notify(target->device->table->leave, session->stream);
    if (status) /* the caller must get its buffers back */
        session_settle(session, &(lyre_error){0});
    session->state = status ? SESSION_UNPREPARED : SESSION_RAN;
    return status;
}

lyre_status lyre_session_enqueue(lyre_session *session, lyre_error *error)
{
    return session ? enqueue(session, ERROR_OR_SPARE(error)) : fail_null(error);
}

lyre_status lyre_session_wait(lyre_session *session, lyre_error *error)
{
    return session ? session_settle(session, ERROR_OR_SPARE(error)) : fail_null(error);
}

lyre_status lyre_session_run(lyre_session *session, lyre_error *error)
{
    if (!session)
        return fail_null(error);
    TRY(lyre_session_enqueue(session, error));
    return lyre_session_wait(session, error);
}
