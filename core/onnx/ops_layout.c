/* Operators that rearrange elements. */
#include "onnx/operator.h"

#include <inttypes.h>
#include <string.h>

/* Copies a list that is to become a shape, and returns the rank. */
static int to_shape(const call *c, integers list, int64_t *shape)
{
    if (!list.present)
        call_malformed(c, "expected a shape as input number 1, found none");
    if (list.count > LYRE_MAX_RANK)
        check_shape(c->g, list.count, list.at);
    memcpy(shape, list.at, list.count * sizeof *shape);
    return (int)list.count;
}

static value lower_reshape(const call *c)
{
    value x = input(c, 0);
    int64_t shape[LYRE_MAX_RANK];
    int rank = to_shape(c, integers_operand(c, 1, "shape"), shape);
    int inferred = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0 && axis < x->rank && !integer_attribute(c, "allowzero", 0))
            shape[axis] = x->shape[axis];
        if (shape[axis] == -1 && inferred < 0)
            inferred = axis;
    }
    if (inferred >= 0) {
        shape_string asked = shape_format(rank, shape, NULL);
        shape[inferred] = 1;
        int64_t others = shape_elements(rank, shape);
        if (others <= 0 || view_elements(x) % others)
            graph_fail(c->g, "cannot reshape %s to %s", SHAPE_TEXT(x), asked.text);
        shape[inferred] = view_elements(x) / others;
    }
    return build_reshape(c->g, x, rank, shape);
}

static value lower_flatten(const call *c)
{
    value x = input(c, 0);
    int64_t given = integer_attribute(c, "axis", 1);
    int axis = given == x->rank ? x->rank : to_axis(c, given, x->rank);
    int64_t shape[] = {shape_elements(axis, x->shape),
                       shape_elements(x->rank - axis, x->shape + axis)};
    return build_reshape(c->g, x, 2, shape);
}

static value lower_squeeze(const call *c)
{
    value x = input(c, 0);
    integers listed = integers_operand(c, 1, "axes");
    axis_set axes = to_axes(c, listed, x->rank);
    for (int axis = 0; axis < x->rank && listed.count == 0; axis++)
        axes |= (axis_set)(x->shape[axis] == 1) << axis;
    return build_squeeze(c->g, x, axes);
}

static value lower_unsqueeze(const call *c)
{
    value x = input(c, 0);
    integers axes = integers_operand(c, 1, "axes");
    if (x->rank + axes.count > LYRE_MAX_RANK)
        check_shape(c->g, x->rank + axes.count, NULL);
    return build_unsqueeze(c->g, x, to_axes(c, axes, x->rank + (int)axes.count));
}

static value lower_transpose(const call *c)
{
    value x = input(c, 0);
    integers listed = integers_attribute(c, "perm");
    if (listed.present) {
        check_count(c, listed, x->rank, "perm");
        to_axes(c, listed, x->rank);
    }
    int order[LYRE_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        order[axis] = listed.present ? to_axis(c, listed.at[axis], x->rank) : x->rank - 1 - axis;
    return build_permute(c->g, x, order);
}

static value lower_expand(const call *c)
{
    value x = input(c, 0);
    int64_t shape[LYRE_MAX_RANK];
    int rank = to_shape(c, integers_operand(c, 1, "shape"), shape);
    shape_string asked = shape_format(rank, shape, NULL);
    if (!join_shapes(&rank, shape, x))
        graph_fail(c->g, "cannot broadcast %s with %s", SHAPE_TEXT(x), asked.text);
    return build_broadcast(c->g, x, rank, shape);
}

static value lower_tile(const call *c)
{
    value x = input(c, 0);
    integers repeats = integers_operand(c, 1, "repeats");
    check_count(c, repeats, x->rank, "repeats");
    for (int axis = 0; axis < x->rank; axis++) {
        if (repeats.at[axis] == 1)
            continue;
        view tiled = *x;
        view copies = *build_unsqueeze(c->g, x, 1U << axis);
        view wide = copies;
        wide.shape[axis] = repeats.at[axis];
        x = build_broadcast(c->g, &copies, wide.rank, wide.shape);
        tiled.shape[axis] *= repeats.at[axis];
        x = build_reshape(c->g, x, tiled.rank, tiled.shape);
    }
    return x;
}

static value lower_concat(const call *c)
{
    int axis = to_axis(c, required_integer(c, "axis"), input(c, 0)->rank);
    value *parts = NEW(c->g->job, value, c->node->input_count);
    for (size_t i = 0; i < c->node->input_count; i++)
        parts[i] = input(c, i);
    return build_concat(c->g, (int)c->node->input_count, parts, axis);
}

static value lower_split(const call *c)
{
    value x = input(c, 0);
    int axis = to_axis(c, integer_attribute(c, "axis", 0), x->rank);
    int64_t count = max64((int64_t)c->node->output_count, 1);
    integers lengths = integers_operand(c, 1, "split");
    if (lengths.count)
        check_count(c, lengths, count, "split");

    value first = NULL;
    int64_t whole = x->shape[axis];
    int64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t left = whole - start;
        int64_t length = lengths.count ? lengths.at[i] : min64(ceil_div(whole, count), left);
        if (length < 0 || length > left || (i == count - 1 && length < left))
            graph_fail(c->g, "expected parts that add up to the length %" PRId64 " of axis %d",
                       whole, axis);
        value part = build_slice(c->g, x, axis, start, length, 1);
        set_output(c, i, part);
        first = first ? first : part;
        start += length;
    }
    return first;
}

static value slice_axis(const call *c, value x, int axis, int64_t start, int64_t end, int64_t step)
{
    if (step == 0)
        graph_fail(c->g, "expected a step other than 0");
    int64_t length = x->shape[axis];
    int64_t backward = step < 0;
    step = clamp64(step, -MAX_ELEMENTS, MAX_ELEMENTS);
    start = clamp64(start < 0 ? start + length : start, 0, length - backward);
    end = clamp64(end < 0 ? end + length : end, -backward, length - backward);
    int64_t distance = max64(backward ? start - end : end - start, 0);
    return build_slice(c->g, x, axis, start, ceil_div(distance, backward ? -step : step), step);
}

static value lower_slice(const call *c)
{
    value x = input(c, 0);
    integers starts = integers_operand(c, 1, "starts");
    integers ends = integers_operand(c, 2, "ends");
    integers axes = integers_operand(c, 3, "axes");
    integers steps = integers_operand(c, 4, "steps");
    check_count(c, ends, starts.count, "ends");
    if (axes.present)
        check_count(c, axes, starts.count, "axes");
    if (steps.present)
        check_count(c, steps, starts.count, "steps");
    for (int64_t i = 0; i < starts.count; i++)
        x = slice_axis(c, x, to_axis(c, axes.present ? axes.at[i] : i, x->rank), starts.at[i],
                       ends.at[i], steps.present ? steps.at[i] : 1);
    return x;
}

/* ---- Padding -------------------------------------------------------------------------------- */

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,
    PAD_WRAP
} pad_mode;

typedef struct padding {
    pad_mode mode;
    value filler;
    int axis;
} padding;

/* The `width` elements that go before or after `x`. */
static value margin(const call *c, value x, padding pad, int64_t width, bool after)
{
    int64_t length = x->shape[pad.axis];
    view extent = *x;
    extent.shape[pad.axis] = width;
    if (pad.mode == PAD_CONSTANT || width == 0)
        return build_broadcast(c->g, pad.filler, extent.rank, extent.shape);
    if (length < (pad.mode == PAD_EDGE ? 1 : width + (pad.mode == PAD_REFLECT)))
        call_unsupported(c, "padding of %" PRId64 " is too wide for an axis of length %" PRId64,
                         width, length);
    if (pad.mode == PAD_REFLECT)
        return build_slice(c->g, x, pad.axis, after ? length - 2 : width, width, -1);
    if (pad.mode == PAD_WRAP)
        return build_slice(c->g, x, pad.axis, after ? 0 : length - width, width, 1);
    value edge = build_slice(c->g, x, pad.axis, after ? length - 1 : 0, 1, 1);
    return build_broadcast(c->g, edge, extent.rank, extent.shape);
}

static value pad_axis(const call *c, value x, padding pad, int64_t before, int64_t after)
{
    int64_t length = x->shape[pad.axis];
    if (before < -length || after < -length - min64(before, 0))
        graph_fail(c->g, "cannot crop more than the length %" PRId64 " of axis %d", length,
                   pad.axis);
    x = build_slice(c->g, x, pad.axis, -min64(before, 0),
                    length + min64(before, 0) + min64(after, 0), 1);
    value parts[] = {margin(c, x, pad, max64(before, 0), false), x,
                     margin(c, x, pad, max64(after, 0), true)};
    return build_concat(c->g, 3, parts, pad.axis);
}

static value lower_pad(const call *c)
{
    value x = input(c, 0);
    value filler = optional_input(c, 2);
    padding pad = {.mode = choice_attribute(
                       c, "mode", (const char *[]){"constant", "edge", "reflect", "wrap", NULL}),
                   .filler = filler ? build_reshape(c->g, filler, 0, NULL)
                                    : build_scalar(c->g, x->dtype, real_attribute(c, "value", 0))};
    integers pads = integers_operand(c, 1, "pads");
    integers axes = integers_operand(c, 3, "axes");
    int64_t count = axes.present ? axes.count : x->rank;
    check_count(c, pads, 2 * count, "pads");
    for (int64_t i = 0; i < count; i++) {
        pad.axis = to_axis(c, axes.present ? axes.at[i] : i, x->rank);
        x = pad_axis(c, x, pad, pads.at[i], pads.at[count + i]);
    }
    return x;
}

const onnx_operator onnx_layout_operators[] = {
    {"Concat", lower_concat, 0},       {"Expand", lower_expand, 0},
    {"Flatten", lower_flatten, 0},     {"Pad", lower_pad, 0},
    {"Reshape", lower_reshape, 0},     {"Slice", lower_slice, 0},
    {"Split", lower_split, 0},         {"Squeeze", lower_squeeze, 0},
    {"Tile", lower_tile, 0},           {"Transpose", lower_transpose, 0},
    {"Unsqueeze", lower_unsqueeze, 0}, {0},
};
