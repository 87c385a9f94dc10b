/* Resizing along one axis. */
#include "provider.h"

typedef struct interpolation {
    launcher launcher;
    interpolate_params params;
} interpolation;

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    const interpolation *state = launch->state;
    interpolate_params params = state->params;
    params.output.data = launch->outputs[0];
    params.x.data = launch->inputs[0];
    params.indices.data = launch->inputs[1];
    params.weights.data = launch->inputs[2];
    return kernel_launch(&state->launcher, launch, &params, error);
}

static lyre_status prepare(const preparation *p)
{
    NEW(interpolation, state, p);
    const view *inputs = p->node->inputs;
    view views[] = {*p->node->outputs, outer_view(&inputs[0], 1), outer_view(&inputs[1], 1),
                    outer_view(&inputs[2], 1)};
    p->compiler->merge_loops(views, COUNT_OF(views));
    bool packed = is_packed(&views[0]) && is_packed(&views[1]) &&
                  stride_of(inputs, 1) % PACK == 0 && !stride_of(&views[2], 1) &&
                  !stride_of(&views[3], 1);
    int pack = packed ? PACK : 1;
    state->params = (interpolate_params){.shape = extents_of(views, pack),
                                         .output = array_of(&views[0], pack),
                                         .x = array_of(&views[1], pack),
                                         .indices = array_of(&views[2], pack),
                                         .weights = array_of(&views[3], pack),
                                         .taps = length_of(&inputs[1], 1),
                                         .x_step = stride_of(&inputs[0], 1),
                                         .index_step = stride_of(&inputs[1], 1),
                                         .weight_step = stride_of(&inputs[2], 1)};
    *p->kernel = (lyre_kernel){.name = packed ? "rows" : "elements", .run = run, .state = state};
    return kernel_find(p, "interpolate", packed, ceil_div(state->params.shape.count, BLOCK_THREADS),
                       &state->launcher);
}

const method cuda_interpolate = {NULL, prepare};
