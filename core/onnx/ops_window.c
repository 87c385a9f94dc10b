/* Convolution and pooling. ONNX puts channels first and the primitives put them last, so each
 * operator moves that axis in a view. Between two of them the moves cancel, and nothing is copied.
 */
#include "onnx/operator.h"

typedef enum auto_pad {
    PAD_AS_GIVEN,
    PAD_NONE,
    PAD_MORE_AFTER,
    PAD_MORE_BEFORE
} auto_pad;

static const char *const pad_modes[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

static value channels_last(const call *c, size_t index)
{
    value x = input_of_rank(c, index, 3);
    return build_move_axis(c->g, x, 1, x->rank - 1);
}

static value channels_first(const call *c, value y)
{
    return build_move_axis(c->g, y, y->rank - 1, 1);
}

static int64_t item(const call *c, const char *name, int count, int index, int64_t absent)
{
    integers list = integers_attribute(c, name);
    if (list.count == 0)
        return absent;
    check_count(c, list, count, name);
    return list.at[index];
}

/* Pads so that there is one window per stride. */
static void pad_to_same(lyre_window *window, int64_t length, auto_pad mode)
{
    int64_t last_start = (ceil_div(length, window->stride) - 1) * window->stride;
    int64_t total = max64(last_start + (window->size - 1) * window->dilation + 1 - length, 0);
    window->pad_before = (total + (mode == PAD_MORE_BEFORE)) / 2;
    window->pad_after = total - window->pad_before;
}

/* `x` has its channels last. */
static const lyre_window *read_windows(const call *c, value x, const int64_t *sizes)
{
    auto_pad mode = choice_attribute(c, "auto_pad", pad_modes);
    int count = x->rank - 2;
    lyre_window *windows = NEW(c->g->job, lyre_window, count);
    for (int axis = 0; axis < count; axis++) {
        lyre_window *window = &windows[axis];
        window->size = sizes[axis];
        window->stride = item(c, "strides", count, axis, 1);
        window->dilation = item(c, "dilations", count, axis, 1);
        if (mode == PAD_AS_GIVEN) {
            window->pad_before = item(c, "pads", 2 * count, axis, 0);
            window->pad_after = item(c, "pads", 2 * count, count + axis, 0);
        } else if (mode != PAD_NONE) {
            check_window(c->g, window);
            pad_to_same(window, x->shape[axis + 1], mode);
        }
    }
    return windows;
}

static value lower_conv(const call *c)
{
    value x = channels_last(c, 0);
    value w = channels_last(c, 1);
    if (w->rank != x->rank)
        graph_fail(c->g, "expected an input with %d axes, found the shape %s", w->rank,
                   SHAPE_TEXT(input(c, 0)));
    return channels_first(c, build_conv(c->g, x, w, optional_input(c, 2),
                                        read_windows(c, x, w->shape + 1),
                                        integer_attribute(c, "group", 1)));
}

/* An explicit output shape, or automatic padding, says how much to crop in all. */
static lyre_window transposed_window(const call *c, value x, int axis, int64_t size)
{
    int count = x->rank - 2;
    lyre_window window = {size, item(c, "strides", count, axis, 1),
                          item(c, "dilations", count, axis, 1), item(c, "pads", 2 * count, axis, 0),
                          item(c, "pads", 2 * count, count + axis, 0)};
    int64_t extra = item(c, "output_padding", count, axis, 0);
    check_window(c->g, &window);
    check_shape(c->g, 1, &extra);
    auto_pad mode = choice_attribute(c, "auto_pad", pad_modes);
    integers shape = integers_attribute(c, "output_shape");
    if (shape.count >= count || mode == PAD_MORE_AFTER || mode == PAD_MORE_BEFORE) {
        int64_t length = x->shape[axis + 1];
        int64_t wanted =
            shape.count >= count ? shape.at[shape.count - count + axis] : length * window.stride;
        check_shape(c->g, 1, &wanted);
        int64_t total =
            (length - 1) * window.stride + (size - 1) * window.dilation + 1 + extra - wanted;
        window.pad_before = max64(mode == PAD_MORE_AFTER ? total / 2 : total - total / 2, 0);
        window.pad_after = total - window.pad_before;
    }
    window.pad_after -= extra;
    return window;
}

static value lower_conv_transpose(const call *c)
{
    value x = channels_last(c, 0);
    value w = channels_last(c, 1);
    lyre_window windows[LYRE_MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank - 2 && w->rank == x->rank; axis++)
        windows[axis] = transposed_window(c, x, axis, w->shape[axis + 1]);
    return channels_first(c, build_conv_transpose(c->g, x, w, optional_input(c, 2), windows,
                                                  integer_attribute(c, "group", 1)));
}

static value lower_pool(const call *c)
{
    value x = channels_last(c, 0);
    integers sizes = integers_attribute(c, "kernel_shape");
    check_count(c, sizes, x->rank - 2, "kernel_shape");
    pooling pooling = {.kind = c->variant,
                       .count_padding = integer_attribute(c, "count_include_pad", 0),
                       .round_up = integer_attribute(c, "ceil_mode", 0)};
    return channels_first(c, build_pool(c->g, x, read_windows(c, x, sizes.at), pooling));
}

const onnx_operator onnx_window_operators[] = {
    {"AveragePool", lower_pool, LYRE_REDUCE_MEAN},
    {"Conv", lower_conv, 0},
    {"ConvTranspose", lower_conv_transpose, 0},
    {"MaxPool", lower_pool, LYRE_REDUCE_MAX},
    {0},
};
