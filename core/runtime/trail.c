/* The plans that a session holds. A run that goes the way of the last one finds them here, without
 * asking the cache. They are also what the caller is shown as the run's steps. */
#include "base/error.h"
#include "runtime/session.h"

#include <stdlib.h>

/* A loop whose shapes keep changing has no end of stages. Of those past this, one is held. */
enum {
    LONGEST_TRAIL = 4096
};

static void drop(lyre_session *session, visit **list)
{
    while (*list) {
        visit *first = *list;
        *list = first->next;
        cache_release(&session->model->cache, first->plan);
        first->next = session->trail.spare;
        session->trail.spare = first;
        session->info.profiled_runs = 0;
    }
}

static void restart(lyre_session *session)
{
    visit **end = &session->trail.met;
    while (*end)
        end = &(*end)->next;
    *end = session->trail.left;
    session->trail = (trail){.left = session->trail.met, .spare = session->trail.spare};
    session->plan = NULL;
    session->info.step_count = session->info.arena_bytes = session->info.weight_bytes = 0;
}

void trail_free(lyre_session *session)
{
    drop(session, &session->trail.met);
    drop(session, &session->trail.left);
    while (session->trail.spare) {
        visit *first = session->trail.spare;
        session->trail.spare = first->next;
        free(first);
    }
    restart(session);
}

/* The link to the visit that serves, or else the one at the list's end. */
static visit **find(const lyre_session *session, visit **list, const plan_request *request)
{
    while (*list && !plan_serves((*list)->plan, session->network, request))
        list = &(*list)->next;
    return list;
}

static lyre_status check_plan(lyre_session *session, const plan *plan, lyre_error *error)
{
    const target *target = &session->target;
    for (const step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->device == target->device)
            continue;
        if (session->options.strict && step->node.op != OP_HOST)
            return fail(error, LYRE_ERROR_UNSUPPORTED,
                        "strict: node '%s' (%s) would run on the CPU (%s)", step->info.node,
                        step->info.op, step->info.declined);
        if (!session->cpu_stream)
            TRY(target->cpu->table->create_stream(target->cpu->handle, &session->options,
                                                  &session->cpu_stream, error));
    }
    return check_memory_limit(
        target, plan->device_weight_bytes + plan->arena_bytes[LYRE_MEMORY_DEVICE], error);
}

static lyre_status take_spare(trail *trail, size_t timed_steps, visit **taken, lyre_error *error)
{
    visit *spare = trail->spare;
    trail->spare = spare ? spare->next : NULL;
    if (spare && spare->room >= timed_steps) {
        *taken = spare;
        return LYRE_OK;
    }
    free(spare);
    size_t bytes = sizeof(visit) + timed_steps * sizeof(step_time);
    *taken = calloc(1, bytes);
    if (!*taken)
        return fail_memory(error, bytes);
    (*taken)->room = timed_steps;
    return LYRE_OK;
}

static lyre_status acquire(lyre_session *session, const plan_request *request, visit **acquired,
                           lyre_error *error)
{
    TRY(session_settle(session, error));
    if (!request->from)
        drop(session, &session->trail.left);
    plan *plan;
    TRY(cache_acquire(&session->model->cache, request, &plan, error));
    lyre_status status = check_plan(session, plan, error);
    if (!status)
        status = take_spare(&session->trail, session->options.profile ? plan->step_count : 0,
                            acquired, error);
    if (status) {
        cache_release(&session->model->cache, plan);
        return status;
    }
    (*acquired)->plan = plan;
    session->info.profiled_runs = 0;
    return LYRE_OK;
}

/* Takes the place of the last one, if the trail is full. */
static void append(lyre_session *session, visit **end, visit *added)
{
    lyre_session_info *info = &session->info;
    if (session->trail.met && session->trail.length == LONGEST_TRAIL) {
        for (end = &session->trail.met; (*end)->next;)
            end = &(*end)->next;
        info->step_count = (*end)->first_step;
        info->weight_bytes -= (*end)->plan->weight_bytes;
        drop(session, end);
        session->trail.length--;
    }
    const plan *plan = added->plan;
    *end = added;
    added->next = NULL;
    added->first_step = info->step_count;
    for (size_t i = 0; i < plan->step_count && session->options.profile; i++)
        added->times[i].latest = 0;
    session->trail.length++;
    info->step_count += plan->step_count;
    info->weight_bytes += plan->weight_bytes;
    info->arena_bytes =
        max64((int64_t)info->arena_bytes, (int64_t)(plan->arena_bytes[0] + plan->arena_bytes[1]));
}

lyre_status trail_visit(lyre_session *session, const plan_request *request, lyre_error *error)
{
    trail *trail = &session->trail;
    if (!request->from)
        restart(session);
    visit **place = find(session, &trail->met, request);
    visit *found = *place;
    if (!found) {
        visit **link = find(session, &trail->left, request);
        found = *link;
        if (found)
            *link = found->next;
        else
            TRY(acquire(session, request, &found, error));
        append(session, place, found);
    }
    trail->current = found;
    session->plan = found->plan;
    session->info.unfinished = found->plan->to;
    return LYRE_OK;
}

void trail_finish(lyre_session *session)
{
    drop(session, &session->trail.left);
    if (!session->options.profile)
        return;
    for (visit *v = session->trail.met; v; v = v->next)
        for (step_time *time = v->times; time < v->times + v->plan->step_count; time++)
            time->total = (session->info.profiled_runs ? time->total : 0) + time->latest;
    session->info.profiled_runs++;
}

const lyre_step_info *lyre_session_step(lyre_session *session, size_t index)
{
    if (!session || index >= session->info.step_count)
        return NULL;
    const visit *v = session->trail.met;
    while (index >= v->first_step + v->plan->step_count)
        v = v->next;
    session->step_info = v->plan->steps[index - v->first_step].info;
    if (session->info.profiled_runs)
        session->step_info.seconds = v->times[index - v->first_step].total;
    return &session->step_info;
}
