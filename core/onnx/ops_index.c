/* Operators that pick elements by index. Each arranges views for the one gather primitive. */
#include "onnx/operator.h"

#include <inttypes.h>

/* Adds `count` axes of length 1 before axis `at`. */
static value insert_axes(graph *g, value x, int at, int count)
{
    return build_unsqueeze(g, x, axis_range(at, at + count));
}

static value lower_gather(const call *c)
{
    graph *g = c->g;
    value data = input(c, 0);
    value indices = input(c, 1);
    int axis = to_axis(c, integer_attribute(c, "axis", 0), data->rank);

    if (is_constant(indices) && view_elements(indices) == 1) {
        int64_t index = scalar_input(c, 1, LYRE_I64, "the index").integer;
        int64_t length = data->shape[axis];
        if (index < -length || index >= length)
            graph_fail(g, "expected an index from %" PRId64 " to %" PRId64 ", found %" PRId64,
                       -length, length - 1, index);
        value slice = build_slice(g, data, axis, index < 0 ? index + length : index, 1, 1);
        return insert_axes(g, build_squeeze(g, slice, 1U << axis), axis, indices->rank);
    }
    value table =
        insert_axes(g, build_move_axis(g, data, axis, data->rank - 1), axis, indices->rank);
    indices = insert_axes(g, indices, indices->rank, data->rank - 1 - axis);
    return build_gather(g, table, 1, &indices);
}

static value lower_gather_elements(const call *c)
{
    graph *g = c->g;
    value data = input(c, 0);
    value indices = input(c, 1);
    int axis = to_axis(c, integer_attribute(c, "axis", 0), data->rank);
    for (int other = 0; other < data->rank; other++) {
        if (indices->rank != data->rank ||
            (other != axis && indices->shape[other] > data->shape[other]))
            graph_fail(g, "indices of shape %s do not suit data of shape %s", SHAPE_TEXT(indices),
                       SHAPE_TEXT(input(c, 0)));
        if (other != axis)
            data = build_slice(g, data, other, 0, indices->shape[other], 1);
    }
    value table = insert_axes(g, build_move_axis(g, data, axis, data->rank - 1), axis, 1);
    return build_gather(g, table, 1, &indices);
}

static value lower_gather_nd(const call *c)
{
    graph *g = c->g;
    value data = input(c, 0);
    value tuples = input_of_rank(c, 1, 1);
    int last = tuples->rank - 1;
    int batch = to_axis(c, integer_attribute(c, "batch_dims", 0), tuples->rank);
    if (tuples->shape[last] < 1 || tuples->shape[last] > data->rank - batch)
        graph_fail(g, "indices of shape %s do not suit data of shape %s", SHAPE_TEXT(tuples),
                   SHAPE_TEXT(data));

    int count = (int)tuples->shape[last];
    value indices[LYRE_MAX_RANK];
    for (int i = 0; i < count; i++) {
        value index = build_squeeze(g, build_slice(g, tuples, last, i, 1, 1), 1U << last);
        indices[i] = insert_axes(g, index, last, data->rank - batch - count);
        data = build_move_axis(g, data, batch, data->rank - 1);
    }
    return build_gather(g, insert_axes(g, data, batch, last - batch), count, indices);
}

const onnx_operator onnx_index_operators[] = {
    {"Gather", lower_gather, 0},
    {"GatherElements", lower_gather_elements, 0},
    {"GatherND", lower_gather_nd, 0},
    {0},
};
