/* Direct convolution, as a product with a row for each output pixel and a batch item for each
 * group. A row's segments point at input pixels, or at zeros, so no image is unfolded. */
#include "cpu/geometry.h"
#include "cpu/product.h"

#include <string.h>

enum {
    SHALLOW = 32 /* with fewer channels, a segment for each tap would cost more than it does work */
};

typedef struct conv {
    product product;
    geometry geometry;
    int64_t channels; /* in a group */
    int64_t run;      /* taps along x in one segment: 1, or if channels are few, all */
    const float *zeros;
} conv;

/* The segment that starts at the coordinate `x` of an input row. */
static const float *find_segment(const conv *c, const float *row, int64_t x, float *spare)
{
    const window_axis *axis = &c->geometry.axes[AXIS_X];
    if (x >= 0 && x + c->run <= axis->input)
        return row + x * axis->stride;
    int64_t first = max64(x, 0);
    int64_t end = min64(x + c->run, axis->input);
    if (first >= end)
        return c->zeros;
    memset(spare, 0, c->product.depth * sizeof *spare);
    memcpy(spare + (first - x) * c->channels, row + first * axis->stride,
           (end - first) * c->channels * sizeof *spare);
    return spare;
}

static void find_rows(const product *p, const float *image, const block *block,
                      const float **pointers, float *spare)
{
    const conv *c = (const conv *)p;
    const window_axis *axis = &c->geometry.axes[AXIS_X];
    int64_t segments_per_row = axis->window.size / c->run;
    image += block->batch * c->channels;
    for (int64_t done = 0, count; done < block->rows; done += count) {
        int64_t output_row = (block->row + done) / axis->output;
        int64_t first = (block->row + done) % axis->output;
        count = min64(axis->output - first, block->rows - done);
        for (int64_t segment = 0; segment < p->segments; segment++) {
            int64_t position;
            bool inside =
                find_input_row(&c->geometry, output_row, segment / segments_per_row, &position);
            int64_t x = tap_coordinate(axis, first, segment % segments_per_row);
            int64_t slot = segment * block->rows + done;
            for (int64_t end = slot + count; slot < end; slot++, x += axis->window.stride)
                pointers[slot] = inside ? find_segment(c, image + position, x,
                                                       spare + (c->run > 1 ? slot * p->depth : 0))
                                        : c->zeros;
        }
    }
}

static void pack(const product *p, const float *weights, int64_t group, int64_t column,
                 float *packed)
{
    const conv *c = (const conv *)p;
    const view *w = &p->node->inputs[1];
    for (int64_t tap = 0; tap < c->geometry.taps; tap++) {
        int64_t position =
            view_position(w, w->rank - 1, group * p->panels.n * c->geometry.taps + tap);
        sheet matrix = {(float *)weights + position, LYRE_F32, view_stride(w, 1), w->strides[0]};
        panel_pack(&p->panels, packed, column, tap * c->channels, c->channels, &matrix);
    }
}

static const char *decline(const lyre_node *node)
{
    return tail_decline(node, node->attributes->conv.groups);
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    NEW_STATE(conv, compiler, kernel, error);
    int64_t groups = node->attributes->conv.groups;
    state->geometry = geometry_of(node, node->attributes->conv.window);
    state->channels = view_length(&node->inputs[1], 1);
    const window_axis *x = &state->geometry.axes[AXIS_X];
    bool adjacent = x->window.dilation == 1 && x->stride == state->channels;
    state->run = adjacent && state->channels < SHALLOW ? x->window.size : 1;

    product *p = &state->product;
    *p = (product){.node = node,
                   .segments = state->geometry.taps / state->run,
                   .depth = state->channels * state->run,
                   .b_slots = view_dense(LYRE_F32, 1, &groups),
                   .needs_spare = state->run > 1,
                   .find_rows = find_rows,
                   .pack = pack};
    state->zeros = compiler->allocate(compiler, p->depth * sizeof(float), error);
    if (!state->zeros)
        return LYRE_ERROR_MEMORY;
    kernel->name = state->geometry.taps == 1 ? "gemm" : "direct";
    TRY(tail_prepare(&p->tail, compiler, node, groups, error));
    return product_prepare(p, compiler, kernel, error);
}

const method cpu_conv = {decline, prepare};
