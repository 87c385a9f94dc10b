/* Gathering, a whole row at a time where the indices allow. */
#include "base/error.h"
#include "cpu/provider.h"

#include <inttypes.h>

typedef struct gather {
    int64_t run; /* elements along the last axis that share their indices */
    view
        views[1 + LYRE_MAX_INPUTS]; /* the output, the data without its indexed axes, the indices */
} gather;

/* The axis of the data that an input indexes. */
static int axis_of(const lyre_node *node, int input)
{
    return node->outputs->rank + input - 1;
}

static int64_t index_at(const view *indices, const void *data, int64_t position)
{
    return indices->dtype == LYRE_I64 ? ((const int64_t *)data)[position]
                                      : ((const int32_t *)data)[position];
}

static lyre_status check_indices(const lyre_launch *launch, int input, lyre_error *error)
{
    view distinct = view_unbroadcast(&launch->node->inputs[input]);
    view_merge_loops(&distinct, 1);
    int64_t length = launch->node->inputs->shape[axis_of(launch->node, input)];
    int64_t rows = shape_elements(distinct.rank - 1, distinct.shape);
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = view_position(&distinct, distinct.rank - 1, row);
        for (int64_t i = 0; i < view_length(&distinct, 1); i++) {
            int64_t index =
                index_at(&distinct, launch->inputs[input], start + i * view_stride(&distinct, 1));
            if (index < -length || index >= length)
                return fail(error, LYRE_ERROR_INPUT,
                            "expected an index from %" PRId64 " to %" PRId64 ", found %" PRId64,
                            -length, length - 1, index);
        }
    }
    return LYRE_OK;
}

static void gather_rows(const lyre_launch *launch, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const gather *g = launch->state;
    const lyre_node *node = launch->node;
    const view *views = g->views;
    int64_t size = dtype_size(views->dtype);
    for (int64_t row = first; row < end; row++) {
        int64_t starts[1 + LYRE_MAX_INPUTS] = {0};
        for (int i = 0; i <= node->input_count; i++)
            starts[i] = view_position(&views[i], views->rank - 1, row);
        for (int64_t column = 0; column < view_length(views, 1); column += g->run) {
            int64_t from = starts[1] + column * view_stride(&views[1], 1);
            for (int i = 1; i < node->input_count; i++) {
                int64_t index = index_at(&views[1 + i], launch->inputs[i],
                                         starts[1 + i] + column * view_stride(&views[1 + i], 1));
                int axis = axis_of(node, i);
                from += (index < 0 ? index + node->inputs->shape[axis] : index) *
                        node->inputs->strides[axis];
            }
            int64_t to = starts[0] + column * view_stride(views, 1);
            copy_elements((char *)launch->outputs[0] + to * size, view_stride(views, 1),
                          (char *)launch->inputs[0] + from * size, view_stride(&views[1], 1),
                          g->run, size);
        }
    }
}

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    for (int input = 1; input < launch->node->input_count; input++)
        TRY(check_indices(launch, input, error));
    const view *y = ((const gather *)launch->state)->views;
    run_ranges(launch, shape_elements(y->rank - 1, y->shape), view_length(y, 1), gather_rows);
    return LYRE_OK;
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    NEW_STATE(gather, compiler, kernel, error);
    state->views[0] = *node->outputs;
    state->views[1] = view_outer(node->inputs, node->input_count - 1);
    for (int i = 1; i < node->input_count; i++)
        state->views[1 + i] = node->inputs[i];
    view_merge_loops(state->views, 1 + node->input_count);

    state->run = view_length(state->views, 1);
    for (int i = 1; i < node->input_count; i++)
        if (view_stride(&state->views[1 + i], 1))
            state->run = 1;
    kernel->name = state->run > 1 ? "rows" : "elements";
    kernel->run = run;
    return LYRE_OK;
}

const method cpu_gather = {NULL, prepare};
