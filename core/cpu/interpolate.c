/* Resizing along one axis. */
#include "cpu/provider.h"

typedef struct interpolation {
    view views[4]; /* the output, and the three inputs without their last axes */
} interpolation;

static void interpolate_rows(const lyre_launch *launch, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const view *views = ((const interpolation *)launch->state)->views;
    const view *inputs = launch->node->inputs;
    int outer = views->rank - 1;
    int64_t steps[4];
    for (int i = 0; i < 4; i++)
        steps[i] = view_stride(&views[i], 1);
    for (int64_t row = first; row < end; row++) {
        float *y = (float *)launch->outputs[0] + view_position(&views[0], outer, row);
        const float *x = (float *)launch->inputs[0] + view_position(&views[1], outer, row);
        const int32_t *indices =
            (int32_t *)launch->inputs[1] + view_position(&views[2], outer, row);
        const float *weights = (float *)launch->inputs[2] + view_position(&views[3], outer, row);
        int64_t stride = view_stride(inputs, 1);
        for (int64_t tap = 0; tap < view_length(&inputs[1], 1); tap++) {
            for (int64_t i = 0, count = view_length(views, 1); i < count; i++)
                y[i * steps[0]] =
                    (tap ? y[i * steps[0]] : 0) +
                    weights[i * steps[3]] * x[i * steps[1] + indices[i * steps[2]] * stride];
            indices += view_stride(&inputs[1], 1);
            weights += view_stride(&inputs[2], 1);
        }
    }
}

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const view *y = ((const interpolation *)launch->state)->views;
    run_ranges(launch, shape_elements(y->rank - 1, y->shape), view_length(y, 1), interpolate_rows);
    return LYRE_OK;
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    NEW_STATE(interpolation, compiler, kernel, error);
    state->views[0] = *node->outputs;
    for (int i = 0; i < 3; i++)
        state->views[1 + i] = view_outer(&node->inputs[i], 1);
    view_merge_loops(state->views, 4);
    kernel->name = "rows";
    kernel->run = run;
    return LYRE_OK;
}

const method cpu_interpolate = {NULL, prepare};
