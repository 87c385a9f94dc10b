/* The builder's convolution and pooling. */
#include "graph/build.h"

#include <inttypes.h>
#include <string.h>

/* Keeps every product of a window's numbers far from overflow. */
#define LARGEST_WINDOW ((int64_t)1 << 20)

static value as_pixels(graph *g, value x)
{
    check_float(g, x);
    if (x->rank < 3 || x->rank > 2 + LYRE_MAX_SPATIAL)
        job_fail(g->job, LYRE_ERROR_UNSUPPORTED, "expected 1 to %d spatial axes, found %d",
                 LYRE_MAX_SPATIAL, x->rank - 2);
    return view_is_pixels(x) ? x : build_dense(g, x);
}

static bool within(int64_t number, int64_t lowest)
{
    return number >= lowest && number <= LARGEST_WINDOW;
}

void check_window(graph *g, const lyre_window *window)
{
    if (!within(window->size, 1) || !within(window->stride, 1) || !within(window->dilation, 1) ||
        !within(window->pad_before, 0) || !within(window->pad_after, 0))
        job_fail(
            g->job, LYRE_ERROR_FORMAT,
            "expected a size, stride and dilation from 1 to 2^20 and pads from 0, found %" PRId64
            ", %" PRId64 ", %" PRId64 ", %" PRId64 " and %" PRId64,
            window->size, window->stride, window->dilation, window->pad_before, window->pad_after);
}

static int64_t count_windows(graph *g, int64_t length, const lyre_window *window, bool round_up)
{
    check_window(g, window);
    int64_t extent = (window->size - 1) * window->dilation + 1;
    int64_t padded = window->pad_before + length + window->pad_after;
    int64_t slack = padded - extent + (round_up ? window->stride - 1 : 0);
    if (slack < 0)
        graph_fail(g,
                   "expected a length of at least the window's %" PRId64 ", found %" PRId64
                   " with padding",
                   extent, padded);
    int64_t steps = slack / window->stride;
    bool starts_beyond = round_up && steps * window->stride >= window->pad_before + length;
    return steps + !starts_beyond;
}

static view windowed(graph *g, value x, const lyre_window *windows, int64_t channels, bool round_up)
{
    int64_t shape[LYRE_MAX_RANK] = {x->shape[0]};
    for (int axis = 1; axis < x->rank - 1; axis++)
        shape[axis] = count_windows(g, x->shape[axis], &windows[axis - 1], round_up);
    shape[x->rank - 1] = channels;
    check_shape(g, x->rank, shape);
    return view_dense(x->dtype, x->rank, shape);
}

value build_conv(graph *g, value x, value w, value bias, const lyre_window *windows, int64_t groups)
{
    check_same_type(g, x, w);
    x = as_pixels(g, x);
    if (w->rank != x->rank)
        graph_fail(g, "expected weights with %d axes, found %d", x->rank, w->rank);
    int64_t filters = w->shape[0];
    if (!within(groups, 1) || filters % groups)
        graph_fail(g, "cannot divide %" PRId64 " filters into %" PRId64 " groups", filters, groups);
    if (view_length(x, 1) != view_length(w, 1) * groups)
        graph_fail(g, "expected %" PRId64 " input channels, found %" PRId64,
                   view_length(w, 1) * groups, view_length(x, 1));

    view inputs[LYRE_TAIL_INPUTS] = {*x, *w};
    if (bias) {
        check_same_type(g, x, bias);
        inputs[LYRE_BIAS_INPUT] = *build_broadcast(g, bias, 1, &filters);
    }
    node *n = graph_node(g, LYRE_OP_CONV, LYRE_TAIL_INPUTS, inputs);
    n->attributes.conv.groups = groups;
    lyre_window *own = n->attributes.conv.window;
    for (int axis = 0; axis < x->rank - 2; axis++) {
        own[axis] = windows[axis];
        own[axis].size = w->shape[axis + 1];
    }
    return emit(g, n, windowed(g, x, own, filters, false));
}

value build_pool(graph *g, value x, const lyre_window *windows, pooling pooling)
{
    x = as_pixels(g, x);
    node *n = graph_node(g, LYRE_OP_POOL, 1, x);
    n->attributes.pool.kind = pooling.kind;
    n->attributes.pool.count_padding = pooling.count_padding;
    memcpy(n->attributes.pool.window, windows, (x->rank - 2) * sizeof *windows);
    return emit(g, n, windowed(g, x, windows, view_length(x, 1), pooling.round_up));
}
