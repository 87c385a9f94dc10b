/* Reductions, normalizations and matrix products. */
#include "onnx/operator.h"

static value drop_unless_kept(const call *c, value reduced, axis_set axes)
{
    return integer_attribute(c, "keepdims", 1) ? reduced : build_squeeze(c->g, reduced, axes);
}

static value reduce(const call *c, lyre_reduction kind, value x)
{
    axis_set axes = to_axes(c, integers_operand(c, 1, "axes"), x->rank);
    if (!axes && !integer_attribute(c, "noop_with_empty_axes", 0))
        axes = axis_range(0, x->rank);
    return drop_unless_kept(c, build_reduce(c->g, kind, x, axes), axes);
}

static value lower_reduce(const call *c)
{
    return reduce(c, c->variant, input(c, 0));
}

static value lower_reduce_l1(const call *c)
{
    return reduce(c, LYRE_REDUCE_SUM, build_unary(c->g, LYRE_MAP_ABS, input(c, 0)));
}

static value lower_reduce_sum_square(const call *c)
{
    value x = input(c, 0);
    return reduce(c, LYRE_REDUCE_SUM, build_binary(c->g, LYRE_MAP_MUL, x, x));
}

static value lower_reduce_l2(const call *c)
{
    return build_unary(c->g, LYRE_MAP_SQRT, lower_reduce_sum_square(c));
}

static value lower_global_pool(const call *c)
{
    value x = input_of_rank(c, 0, 2);
    return build_reduce(c->g, c->variant, x, axis_range(2, x->rank));
}

static value lower_arg_reduce(const call *c)
{
    value x = input(c, 0);
    int axis = to_axis(c, integer_attribute(c, "axis", 0), x->rank);
    bool last = integer_attribute(c, "select_last_index", 0);
    return drop_unless_kept(c, build_arg_reduce(c->g, c->variant, x, axis, last), 1U << axis);
}

/* Before opset 13, all the axes from `axis` on count as one. */
static value lower_softmax(const call *c)
{
    value x = input(c, 0);
    int axis = to_axis(c, integer_attribute(c, "axis", c->opset < 13 ? 1 : -1), x->rank);
    value rows = c->opset < 13 ? build_flatten(c->g, x, axis) : x;
    return build_reshape(c->g, build_softmax(c->g, rows, axis, c->variant), x->rank, x->shape);
}

static value lower_layer_normalization(const call *c)
{
    graph *g = c->g;
    value x = input(c, 0);
    int axis = to_axis(c, integer_attribute(c, "axis", -1), x->rank);
    double epsilon = real_attribute(c, "epsilon", 1e-5);
    if (wants_output(c, 1) || wants_output(c, 2)) {
        value wide = build_cast(g, x, LYRE_F32);
        value mean = build_reduce(g, LYRE_REDUCE_MEAN, wide, axis_range(axis, x->rank));
        value squares = build_with(g, LYRE_MAP_POW, build_binary(g, LYRE_MAP_SUB, wide, mean), 2);
        value variance = build_reduce(g, LYRE_REDUCE_MEAN, squares, axis_range(axis, x->rank));
        set_output(c, 1, mean);
        set_output(
            c, 2,
            build_with(g, LYRE_MAP_POW, build_with(g, LYRE_MAP_ADD, variance, epsilon), -0.5));
    }
    value y = build_binary(g, LYRE_MAP_MUL, build_norm(g, x, axis, epsilon), input(c, 1));
    return optional_input(c, 2) ? build_binary(g, LYRE_MAP_ADD, y, input(c, 2)) : y;
}

static value lower_instance_normalization(const call *c)
{
    value x = input_of_rank(c, 0, 3);
    value y = build_norm(c->g, x, 2, real_attribute(c, "epsilon", 1e-5));
    y = build_binary(c->g, LYRE_MAP_MUL, y, per_channel(c, input(c, 1), x));
    return build_binary(c->g, LYRE_MAP_ADD, y, per_channel(c, input(c, 2), x));
}

static value lower_matmul(const call *c)
{
    return build_matmul(c->g, input(c, 0), input(c, 1));
}

static value gemm_matrix(const call *c, size_t index, const char *transposed)
{
    value matrix = input(c, index);
    if (matrix->rank != 2)
        graph_fail(c->g, "expected a matrix as input %zu, found the shape %s", index,
                   SHAPE_TEXT(matrix));
    return integer_attribute(c, transposed, 0) ? build_move_axis(c->g, matrix, 0, 1) : matrix;
}

static value scaled(graph *g, value x, double factor)
{
    return factor == 1 ? x : build_with(g, LYRE_MAP_MUL, x, factor);
}

static value lower_gemm(const call *c)
{
    graph *g = c->g;
    value a = gemm_matrix(c, 0, "transA");
    value y =
        scaled(g, build_matmul(g, a, gemm_matrix(c, 1, "transB")), real_attribute(c, "alpha", 1));
    double beta = real_attribute(c, "beta", 1);
    if (!optional_input(c, 2) || beta == 0)
        return y;
    value addend = build_broadcast(g, scaled(g, input(c, 2), beta), y->rank, y->shape);
    return build_binary(g, LYRE_MAP_ADD, y, addend);
}

const onnx_operator onnx_math_operators[] = {
    {"ArgMax", lower_arg_reduce, LYRE_REDUCE_MAX},
    {"ArgMin", lower_arg_reduce, LYRE_REDUCE_MIN},
    {"Gemm", lower_gemm, 0},
    {"GlobalAveragePool", lower_global_pool, LYRE_REDUCE_MEAN},
    {"GlobalMaxPool", lower_global_pool, LYRE_REDUCE_MAX},
    {"InstanceNormalization", lower_instance_normalization, 0},
    {"LayerNormalization", lower_layer_normalization, 0},
    {"LogSoftmax", lower_softmax, true},
    {"MatMul", lower_matmul, 0},
    {"ReduceL1", lower_reduce_l1, 0},
    {"ReduceL2", lower_reduce_l2, 0},
    {"ReduceMax", lower_reduce, LYRE_REDUCE_MAX},
    {"ReduceMean", lower_reduce, LYRE_REDUCE_MEAN},
    {"ReduceMin", lower_reduce, LYRE_REDUCE_MIN},
    {"ReduceProd", lower_reduce, LYRE_REDUCE_PRODUCT},
    {"ReduceSum", lower_reduce, LYRE_REDUCE_SUM},
    {"ReduceSumSquare", lower_reduce_sum_square, 0},
    {"Softmax", lower_softmax, false},
    {0},
};
