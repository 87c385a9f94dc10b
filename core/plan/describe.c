/* What a step does, in words and numbers. */
#include "plan/compilation.h"

#include <string.h>

static const char *const op_names[] = {[LYRE_OP_MAP] = "",
                                       [LYRE_OP_REDUCE] = "reduce",
                                       [LYRE_OP_ARG_REDUCE] = "arg_reduce",
                                       [LYRE_OP_SOFTMAX] = "softmax",
                                       [LYRE_OP_NORM] = "norm",
                                       [LYRE_OP_GATHER] = "gather",
                                       [LYRE_OP_MATMUL] = "matmul",
                                       [LYRE_OP_ATTENTION] = "attention",
                                       [LYRE_OP_CONV] = "conv",
                                       [LYRE_OP_POOL] = "pool",
                                       [LYRE_OP_INTERPOLATE] = "interpolate",
                                       [LYRE_OP_SCATTER] = "scatter"};

static const char *const map_names[] = {
    [LYRE_MAP_CAST] = "cast",     [LYRE_MAP_NEG] = "neg",
    [LYRE_MAP_ABS] = "abs",       [LYRE_MAP_NOT] = "not",
    [LYRE_MAP_IS_NAN] = "is_nan", [LYRE_MAP_FLOOR] = "floor",
    [LYRE_MAP_CEIL] = "ceil",     [LYRE_MAP_ROUND] = "round",
    [LYRE_MAP_SQRT] = "sqrt",     [LYRE_MAP_EXP] = "exp",
    [LYRE_MAP_LOG] = "log",       [LYRE_MAP_SIN] = "sin",
    [LYRE_MAP_COS] = "cos",       [LYRE_MAP_TANH] = "tanh",
    [LYRE_MAP_ERF] = "erf",       [LYRE_MAP_SIGMOID] = "sigmoid",
    [LYRE_MAP_SILU] = "silu",     [LYRE_MAP_GELU] = "gelu",
    [LYRE_MAP_ADD] = "add",       [LYRE_MAP_SUB] = "sub",
    [LYRE_MAP_MUL] = "mul",       [LYRE_MAP_DIV] = "div",
    [LYRE_MAP_POW] = "pow",       [LYRE_MAP_MIN] = "min",
    [LYRE_MAP_MAX] = "max",       [LYRE_MAP_EQUAL] = "equal",
    [LYRE_MAP_LESS] = "less",     [LYRE_MAP_LESS_EQUAL] = "less_equal",
    [LYRE_MAP_AND] = "and",       [LYRE_MAP_OR] = "or",
    [LYRE_MAP_SELECT] = "select"};

const char *plan_string(compilation *c, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(PLAN_NEW(c, char, size), text, size);
}

static const char *with_part(compilation *c, const char *name, const char *part)
{
    return *name ? job_format(&c->job, "%s+%s", name, part) : part;
}

static const char *name_node(compilation *c, const node *n)
{
    const char *name = op_names[n->op];
    if (n->op == LYRE_OP_NORM && n->inputs[1].dtype)
        name = with_part(c, name, "scale");
    if (n->op == LYRE_OP_ATTENTION && n->inputs[3].dtype)
        name = with_part(c, name, "mask");
    if ((n->op == LYRE_OP_NORM || n->op == LYRE_OP_MATMUL || n->op == LYRE_OP_CONV) &&
        n->inputs[LYRE_BIAS_INPUT].dtype)
        name = with_part(c, name, "bias");
    for (int i = 0; i < n->program.length; i++)
        if (map_names[n->program.code[i].op])
            name = with_part(c, name, map_names[n->program.code[i].op]);
    return *name ? name : "copy";
}

/* Only products are counted; elsewhere it is the bytes that tell. */
static double count_flops(const node *n)
{
    double outputs = (double)view_elements(&n->output);
    switch (n->op) {
    case LYRE_OP_MATMUL:
        return 2 * outputs * (double)view_length(&n->inputs[0], 1);
    case LYRE_OP_CONV:
        return 2 * outputs * (double)view_elements(&n->inputs[1]) /
               (double)view_length(&n->output, 1);
    case LYRE_OP_ATTENTION:
        return 2 * (outputs + (double)view_elements(&n->inputs[0])) *
               (double)view_length(&n->inputs[1], 2);
    default:
        return 0;
    }
}

static double count_bytes(const view *v)
{
    return (double)(view_distinct_elements(v) * dtype_size(v->dtype));
}

lyre_step_info describe_node(compilation *c, const node *n)
{
    const view *y = &n->output;
    lyre_step_info info = {
        .op = plan_string(c, name_node(c, n)),
        .node = n->origin,
        .output =
            plan_string(c, job_format(&c->job, "%s %s", lyre_dtype_name(y->dtype), SHAPE_TEXT(y))),
        .flops = count_flops(n),
        .bytes = count_bytes(y)};
    for (int i = 0; i < n->input_count; i++)
        info.bytes += count_bytes(
            (n->op == LYRE_OP_GATHER || n->op == LYRE_OP_INTERPOLATE) && i == 0 ? y
                                                                                : &n->inputs[i]);
    return info;
}

lyre_step_info describe_copy(compilation *c, const node *n, const step *copy)
{
    return (lyre_step_info){.op = copy->direction == LYRE_TO_DEVICE ? "upload" : "download",
                            .node = n->origin,
                            .output = plan_string(c, job_format(&c->job, "%zu bytes", copy->bytes)),
                            .backend = copy->device->backend->name,
                            .kernel = "copy",
                            .declined = "",
                            .bytes = (double)copy->bytes};
}
