/* Choosing a provider for each node: the backend's in their order, then the CPU's, then ref. */
#include "passes/passes.h"
#include "plan/compilation.h"
#include "ref/ref.h"

static bool offer(compilation *c, node *n, const device *device, const lyre_provider *provider,
                  placement *placement)
{
    c->public.device = device->handle;
    lyre_node whole = node_public(n);
    const char *reason = provider->decline(&c->public, &whole);
    if (reason && n->op != LYRE_OP_MAP && n->program.length) {
        node bare = *n;
        bare.program = (lyre_program){0};
        bare.input_count = LYRE_TAIL_INPUTS;
        lyre_node head = node_public(&bare);
        if (!provider->decline(&c->public, &head)) {
            split_tail(&c->graph, n);
            reason = NULL;
        }
    }
    if (reason)
        placement->declined = job_format(&c->job, "%s%s%s: %s", placement->declined,
                                         *placement->declined ? "; " : "", provider->name, reason);
    placement->provider = provider;
    placement->device = device;
    return !reason;
}

static bool offer_to_backend(compilation *c, node *n, const device *device, placement *placement)
{
    for (const lyre_provider *const *provider = device->backend->providers; *provider; provider++)
        if (offer(c, n, device, *provider, placement))
            return true;
    return false;
}

const placement *place_nodes(compilation *c)
{
    const target *target = &c->plan->request.target;
    size_t before_splitting = c->graph.last ? c->graph.last->position + 1 : 0;
    placement *placements = NEW(&c->job, placement, 2 * before_splitting);
    placement *next = placements;
    for (node *n = c->graph.first; n; n = n->next, next++) {
        next->declined = "";
        if (!offer_to_backend(c, n, target->device, next) &&
            (target->cpu == target->device || !offer_to_backend(c, n, target->cpu, next)))
            offer(c, n, target->cpu, &ref_provider, next);
    }
    graph_sweep(&c->graph);
    return placements;
}
