/* Softmax and layer normalization, row by row. */
#include "cpu/provider.h"

typedef struct normalizer {
    const simd_kernels *simd;
    const float *scale, *bias;
} normalizer;

static void normalize_rows(const lyre_launch *launch, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const normalizer *state = launch->state;
    const lyre_node *node = launch->node;
    int outer = node->inputs->rank - 1;
    int64_t n = view_length(node->inputs, 1);
    for (int64_t row = first; row < end; row++) {
        const float *x = (float *)launch->inputs[0] + view_position(node->inputs, outer, row);
        float *y = (float *)launch->outputs[0] + view_position(node->outputs, outer, row);
        if (node->op == LYRE_OP_SOFTMAX)
            state->simd->softmax(x, y, n, node->attributes->softmax.log);
        else
            state->simd->normalize(x, y, n, vector_of(launch, 1, state->scale),
                                   vector_of(launch, 2, state->bias),
                                   (float)node->attributes->norm.epsilon);
    }
}

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const view *x = launch->node->inputs;
    run_ranges(launch, shape_elements(x->rank - 1, x->shape), view_length(x, 1), normalize_rows);
    return LYRE_OK;
}

static const char *decline_norm(const lyre_node *node)
{
    return decline_vector(node, 1) ? decline_vector(node, 1) : decline_vector(node, 2);
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    NEW_STATE(normalizer, compiler, kernel, error);
    state->simd = simd_of(compiler);
    if (node->op == LYRE_OP_NORM) {
        TRY(prepare_vector(compiler, node, 1, &state->scale, error));
        TRY(prepare_vector(compiler, node, 2, &state->bias, error));
    }
    kernel->name = "rows";
    kernel->run = run;
    return LYRE_OK;
}

const method cpu_softmax = {NULL, prepare};
const method cpu_norm = {decline_norm, prepare};
