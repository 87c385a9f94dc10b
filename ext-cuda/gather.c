/* Gathering, 16 bytes at a time where whole rows are picked. */
#include "provider.h"

typedef struct gather {
    launcher launcher;
    gather_params params;
} gather;

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    const gather *g = launch->state;
    gather_params params = g->params;
    params.output.data = launch->outputs[0];
    params.data.data = launch->inputs[0];
    for (int i = 0; i < params.count; i++)
        params.indices[i].data = launch->inputs[1 + i];
    params.report = ((const gpu_stream *)launch->stream)->report;
    return kernel_launch(&g->launcher, launch, &params, error);
}

/* `views` are the output, the data without its indexed axes, and the indices. */
static bool picks_rows(const view *views, const gather_params *params)
{
    bool rows = is_packed(&views[0]) && is_packed(&views[1]);
    for (int i = 0; i < params->count; i++)
        rows &= stride_of(&views[2 + i], 1) == 0 && params->strides[i] % PACK == 0;
    return rows;
}

static void count_in_units(array *a, int per_unit)
{
    for (int axis = 0; axis < LYRE_MAX_RANK; axis++)
        a->strides[axis] /= per_unit;
}

static lyre_status prepare(const preparation *p)
{
    NEW(gather, g, p);
    const lyre_node *node = p->node;
    const view *data = node->inputs;
    gather_params *params = &g->params;
    params->count = node->input_count - 1;
    view views[1 + LYRE_MAX_INPUTS] = {*node->outputs, outer_view(data, params->count)};
    for (int i = 0; i < params->count; i++) {
        views[2 + i] = node->inputs[1 + i];
        params->lengths[i] = length_of(data, params->count - i);
        params->strides[i] = stride_of(data, params->count - i);
    }
    p->compiler->merge_loops(views, 2 + params->count);

    int size = (int)element_size(data->dtype);
    int per_unit = picks_rows(views, params) ? (int)min64(16 / size, PACK) : 1;
    params->unit = per_unit * size;
    params->shape = extents_of(views, per_unit);
    params->output = array_of(&views[0], per_unit);
    params->data = array_of(&views[1], per_unit);
    count_in_units(&params->output, per_unit);
    count_in_units(&params->data, per_unit);
    for (int i = 0; i < params->count; i++) {
        params->indices[i] = array_of(&views[2 + i], per_unit);
        params->strides[i] /= per_unit;
    }
    *p->kernel = (lyre_kernel){.name = per_unit > 1 ? "rows" : "elements", .run = run, .state = g};
    return kernel_find(p, "gather", false, ceil_div(params->shape.count, BLOCK_THREADS),
                       &g->launcher);
}

const method cuda_gather = {NULL, prepare};
