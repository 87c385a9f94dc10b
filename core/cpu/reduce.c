/* Reductions along one axis, where either that axis or one of the others is contiguous. */
#include "cpu/provider.h"

enum {
    BLOCK_COLUMNS = 64
};

typedef struct reduce {
    const simd_kernels *simd;
    view views[2]; /* the output, and the input without the reduced axis */
    int64_t column_blocks;
} reduce;

static void arrange(const lyre_node *node, view *views)
{
    views[0] = *node->outputs;
    views[1] = view_outer(node->inputs, 1);
    view_merge_loops(views, 2);
}

static const char *decline(const lyre_node *node)
{
    if (node->attributes->reduce.axes != 1)
        return "axes that are apart in memory";
    view views[2];
    arrange(node, views);
    bool contiguous =
        view_is_rows(node->inputs) || (view_is_rows(&views[0]) && view_is_rows(&views[1]));
    return contiguous ? NULL : "no contiguous axis";
}

static void reduce_rows(const lyre_launch *launch, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const reduce *r = launch->state;
    const float *x = launch->inputs[0];
    float *y = launch->outputs[0];
    for (int64_t i = first; i < end; i++)
        y[view_position(&r->views[0], r->views->rank, i)] =
            r->simd->reduce_row(launch->node->attributes->reduce.kind,
                                x + view_position(&r->views[1], r->views->rank, i),
                                view_length(launch->node->inputs, 1));
}

static void reduce_columns(const lyre_launch *launch, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const reduce *r = launch->state;
    const view *input = launch->node->inputs;
    for (int64_t block = first; block < end; block++) {
        int64_t row = block / r->column_blocks;
        int64_t column = block % r->column_blocks * BLOCK_COLUMNS;
        const float *x =
            (float *)launch->inputs[0] + view_position(&r->views[1], r->views->rank - 1, row);
        float *y =
            (float *)launch->outputs[0] + view_position(&r->views[0], r->views->rank - 1, row);
        r->simd->reduce_columns(launch->node->attributes->reduce.kind, x + column,
                                view_length(input, 1), view_stride(input, 1), y + column,
                                min64(BLOCK_COLUMNS, view_length(r->views, 1) - column));
    }
}

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const reduce *r = launch->state;
    int64_t n = view_length(launch->node->inputs, 1);
    int64_t rows = shape_elements(r->views->rank - 1, r->views->shape);
    if (view_is_rows(launch->node->inputs))
        run_ranges(launch, view_elements(r->views), n, reduce_rows);
    else
        run_ranges(launch, rows * r->column_blocks, n * BLOCK_COLUMNS, reduce_columns);
    return LYRE_OK;
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    NEW_STATE(reduce, compiler, kernel, error);
    state->simd = simd_of(compiler);
    arrange(node, state->views);
    state->column_blocks = ceil_div(view_length(state->views, 1), BLOCK_COLUMNS);
    kernel->name = view_is_rows(node->inputs) ? "rows" : "columns";
    kernel->run = run;
    return LYRE_OK;
}

const method cpu_reduce = {decline, prepare};
