/* Layer normalization that was exported as its arithmetic. */
#include "passes/match.h"
#include "passes/passes.h"

/* Whether `v` repeats, along its last axis, the mean of some `x` along that axis. */
static bool match_mean(const view *v, view *x)
{
    const node *n = producer_of(v);
    if (!n || n->op != LYRE_OP_REDUCE || n->attributes.reduce.kind != LYRE_REDUCE_MEAN ||
        n->attributes.reduce.axes != 1)
        return false;
    view starts = view_outer(n->inputs, 1);
    if (view_stride(v, 1) != 0 || view_length(v, 1) != view_length(n->inputs, 1) ||
        !view_reindex(v, &n->output, &starts, x))
        return false;
    x->strides[x->rank - 1] = view_stride(n->inputs, 1);
    return true;
}

/* sqrt(mean(centered * centered) + epsilon) */
static bool match_deviation(graph *g, const view *v, const view *centered, double *epsilon)
{
    view sum;
    view variance;
    view squares;
    view factors[2];
    return match_operation(v, LYRE_MAP_SQRT, &sum) &&
           match_with_real(g, &sum, LYRE_MAP_ADD, &variance, epsilon) &&
           match_mean(&variance, &squares) && match_operation(&squares, LYRE_MAP_MUL, factors) &&
           view_equal(&factors[0], centered) && view_equal(&factors[1], centered);
}

void recognize_norm(graph *g, node *n)
{
    view quotient[2];
    view difference[2];
    view x;
    double epsilon;
    if (n->output.rank == 0 || !match_operation(&n->output, LYRE_MAP_DIV, quotient) ||
        !match_deviation(g, &quotient[1], &quotient[0], &epsilon) ||
        !match_operation(&quotient[0], LYRE_MAP_SUB, difference) ||
        !match_mean(&difference[1], &x) || !view_equal(&x, &difference[0]) || !view_is_rows(&x) ||
        !view_is_rows(&n->output))
        return;

    n->op = LYRE_OP_NORM;
    n->program = (lyre_program){0};
    n->attributes.norm.epsilon = epsilon;
    node_set_inputs(g, n, 3, (view[3]){x});
}
