/* From a network and input shapes to a plan. */
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "graph/build.h"
#include "graph/constant.h"
#include "passes/passes.h"
#include "plan/compilation.h"
#include "ref/ref.h"

#include <stdlib.h>
#include <string.h>

static bool has_dynamic_input(const network *network)
{
    for (const lyre_port *port = network->inputs; port < network->inputs + network->input_count;
         port++)
        if (port->rank < 0 || shape_elements(port->rank, port->shape) < 0)
            return true;
    return false;
}

static void keep_request(compilation *c)
{
    plan_request *request = &c->plan->request;
    size_t inputs = c->network->input_count;
    size_t outputs = c->network->output_count;
    request->inputs =
        memcpy(PLAN_NEW(c, lyre_tensor, inputs), request->inputs, inputs * sizeof(lyre_tensor));
    request->output_memory = memcpy(PLAN_NEW(c, lyre_memory, outputs), request->output_memory,
                                    outputs * sizeof(lyre_memory));
}

static void add_output(compilation *c, size_t index, value result)
{
    const lyre_port *port = &c->network->outputs[index];
    c->graph.origin = port->name;
    if (dtype_is_half(port->dtype))
        result = build_cast(&c->graph, result, port->dtype);
    build_output(&c->graph, index, result);

    lyre_tensor *tensor = &c->plan->outputs[index];
    *tensor = (lyre_tensor){.dtype = result->dtype, .rank = result->rank};
    memcpy(tensor->shape, result->shape, result->rank * sizeof *tensor->shape);
    tensor->bytes = lyre_tensor_bytes(tensor);
}

static void build_graph(compilation *c)
{
    const network *network = c->network;
    value *inputs = NEW(&c->job, value, network->input_count);
    value *outputs = NEW(&c->job, value, network->output_count);
    for (size_t i = 0; i < network->input_count; i++) {
        c->graph.origin = network->inputs[i].name;
        inputs[i] = build_input(&c->graph, i, &c->plan->request.inputs[i]);
    }
    network->lower(network, &c->graph, inputs, outputs);
    c->plan->outputs = PLAN_NEW(c, lyre_tensor, network->output_count);
    for (size_t i = 0; i < network->output_count; i++)
        add_output(c, i, outputs[i]);
}

static void compile(void *context)
{
    compilation *c = context;
    keep_request(c);
    build_graph(c);
    optimize(&c->graph);
    note_common_nodes(c);
    lyre_precision precision = c->plan->request.target.precision;
    if (precision == LYRE_PRECISION_FP16 || precision == LYRE_PRECISION_BF16)
        narrow_storage(&c->graph, precision == LYRE_PRECISION_FP16 ? LYRE_F16 : LYRE_BF16);
    schedule_steps(c, place_nodes(c));
    c->plan->hurried = c->public.hurried;
}

static void *allocate_for_provider(lyre_compiler *compiler, size_t bytes, lyre_error *error)
{
    void *memory = arena_allocate(&((compilation *)compiler)->plan->arena, bytes);
    if (!memory)
        (void)fail_memory(error, bytes);
    return memory;
}

static void append_shapes(const network *network, const lyre_tensor *inputs, lyre_error *error)
{
    for (size_t i = 0; i < network->input_count; i++)
        error_append(error, "%s'%s' is %s", i ? ", " : "; the input ", network->inputs[i].name,
                     SHAPE_TEXT(&inputs[i]));
}

lyre_status plan_compile(const network *network, store *store, const plan_request *request,
                         plan **compiled, lyre_error *error)
{
    double start = clock_seconds();
    plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail_memory(error, sizeof *plan);
    static _Atomic uint64_t serial;
    plan->serial = ++serial;
    plan->request = *request;

    const target *target = &request->target;
    arena scratch = {0};
    compilation c = {.public = {.version = LYRE_BACKEND_ABI,
                                .size = sizeof(lyre_compiler),
                                .precision = target->precision,
                                .threads = target->threads,
                                .allocate = allocate_for_provider,
                                .derive = derive_constant,
                                .merge_loops = view_merge_loops,
                                .patient = request->patient,
                                .tune = target->tune},
                     .job = {.arena = &scratch, .error = error},
                     .graph = {.job = &c.job,
                               .evaluate = ref_evaluate,
                               .widen_halves = target->precision != LYRE_PRECISION_MODEL,
                               .input_at_fault = has_dynamic_input(network)},
                     .network = network,
                     .store = store,
                     .plan = plan};
    lyre_status status = job_run(&c.job, compile, &c);
    constants_return(&c.graph);
    arena_free(&scratch);
    if (status) {
        if (c.graph.input_at_fault)
            append_shapes(network, request->inputs, error);
        plan_free(plan, store);
        return status;
    }
    log_message(LYRE_LOG_DETAIL, "compiled %zu nodes into %zu steps in %.1f ms",
                network->info.node_count, plan->step_count, 1e3 * (clock_seconds() - start));
    *compiled = plan;
    return LYRE_OK;
}

void plan_free(plan *plan, store *store)
{
    for (size_t i = 0; plan->steps && i < plan->step_room; i++)
        if (plan->steps[i].kernel.release)
            plan->steps[i].kernel.release(plan->steps[i].kernel.state);
    release_holdings(plan, store);
    arena_free(&plan->arena);
    free(plan);
}
