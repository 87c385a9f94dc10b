/* Attention, for any shape at once. cuDNN's is faster in 16-bit types, but must first be compiled.
 */
#include "provider.h"

typedef struct attention {
    launcher launcher;
    attention_params params;
} attention;

static lyre_status run(const lyre_launch *launch, lyre_error *error)
{
    const attention *a = launch->state;
    attention_params params = a->params;
    params.q.data = launch->inputs[0];
    params.k.data = launch->inputs[1];
    params.v.data = launch->inputs[2];
    params.mask.data = launch->inputs[3];
    params.y.data = launch->outputs[0];
    return kernel_launch(&a->launcher, launch, &params, error);
}

static lyre_status prepare(const preparation *p)
{
    NEW(attention, a, p);
    const lyre_node *node = p->node;
    const view *inputs = node->inputs;
    view blocks = *node->outputs;
    blocks.shape[blocks.rank - 1] = ceil_div(length_of(&blocks, 1), ATTENTION_TILE);
    blocks.shape[blocks.rank - 2] = ceil_div(length_of(&blocks, 2), ATTENTION_QUERIES);
    a->params = (attention_params){.blocks = extents_of(&blocks, 1),
                                   .m = length_of(&inputs[0], 2),
                                   .n = length_of(&inputs[1], 2),
                                   .depth = length_of(&inputs[1], 1),
                                   .width = length_of(&inputs[2], 1),
                                   .q = array_of(&inputs[0], 1),
                                   .k = array_of(&inputs[1], 1),
                                   .v = array_of(&inputs[2], 1),
                                   .mask = array_of(&inputs[3], 1),
                                   .y = array_of(node->outputs, 1),
                                   .scale = (float)node->attributes->attention.scale,
                                   .zero_nan = node->attributes->attention.zero_nan};

    *p->kernel = (lyre_kernel){.name = "tiled", .run = run, .state = a};
    bool packed = is_packed(&inputs[0]) && is_packed(&inputs[1]) && is_packed(&inputs[2]);
    TRY(kernel_find(p, "attention", packed, a->params.blocks.count, &a->launcher));
    a->launcher.threads[0] = ATTENTION_THREADS;
    return LYRE_OK;
}

const method cuda_attention = {NULL, prepare};
