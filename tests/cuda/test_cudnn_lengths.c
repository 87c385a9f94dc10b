/* cuDNN's attention has its own idea of lengths and offsets, which must come out as the primitive's
 * for every value of those. */
#include "support/cases.h"
#include "support/simulator.h"

#include <math.h>
#include <stdlib.h>

enum {
    CACHE_HEADS = 2,
    GROUP = 2,
    QUERIES = 11,
    KEYS = 24,
    HEAD_SIZE = 16,
    BATCH = 10
};

/* A whole prompt; one with padding rows; after a past; the same with padding; a full cache; keys
 * that no query sees; queries before the first key; no keys; all queries past the length; too many
 * keys.
 */
static const int32_t lengths[BATCH] = {11, 7, 19, 17, 24, 22, 9, 0, 5, 99};
static const int32_t offsets[BATCH] = {0, 0, 8, 9, 13, 3, -4, 0, 6, 20};

typedef struct form {
    bool lengths, offsets, causal, mask;
} form;

static form now;

static value by_item(graph *g, const int32_t *numbers)
{
    return build_constant(g, LYRE_I32, 5, (int64_t[]){BATCH, 1, 1, 1, 1}, numbers);
}

static view spread(graph *g, value x, int64_t rows, int64_t columns)
{
    return *build_broadcast(g, x, 5, (int64_t[]){BATCH, CACHE_HEADS, GROUP, rows, columns});
}

/* With `keys` on that axis from the end, it has NaN past the length. */
static value operand(maker *m, const int64_t *shape, int keys)
{
    graph *g = m->g;
    view dense = view_dense(LYRE_F32, 5, shape);
    dense.buffer = m->pool->buffer;
    dense.offset = 8 * between(m, 0, 1000);
    value x = build_view(g, dense);
    if (!keys || !now.lengths)
        return x;
    value used = build_binary(g, LYRE_MAP_LESS, build_positions(g, KEYS, keys - 1),
                              build_cast(g, by_item(g, lengths), LYRE_I64));
    return build_dense(g, build_select(g, used, x, build_scalar(g, LYRE_F32, NAN)));
}

static value make_attention(maker *m)
{
    graph *g = m->g;
    int64_t cache[] = {BATCH, CACHE_HEADS, 1, KEYS, HEAD_SIZE};
    view inputs[LYRE_ATTENTION_INPUTS] = {
        *operand(m, (int64_t[]){BATCH, CACHE_HEADS, GROUP, QUERIES, HEAD_SIZE}, 0)};
    for (int i = LYRE_ATTENTION_KEYS; i <= LYRE_ATTENTION_VALUES; i++)
        inputs[i] = spread(g, operand(m, cache, 2), KEYS, HEAD_SIZE);
    if (now.mask)
        inputs[LYRE_ATTENTION_MASK] =
            spread(g, operand(m, (int64_t[]){BATCH, 1, 1, 1, KEYS}, 1), QUERIES, KEYS);
    if (now.lengths)
        inputs[LYRE_ATTENTION_LENGTHS] = spread(g, by_item(g, lengths), 1, 1);
    if (now.offsets)
        inputs[LYRE_ATTENTION_OFFSETS] = spread(g, by_item(g, offsets), 1, 1);
    node *attention = graph_node(g, LYRE_OP_ATTENTION, COUNT_OF(inputs), inputs);
    attention->attributes.attention.scale = 0.7;
    attention->attributes.attention.causal = now.causal;
    return emit(g, attention, view_dense(LYRE_F32, 5, inputs->shape));
}

static const char *attention_backend(lyre_session *session)
{
    const lyre_step_info *step;
    for (size_t i = 0; (step = lyre_session_step(session, i)); i++)
        if (strstr(step->op, "attention"))
            return step->backend;
    return "";
}

static void check(form how, const char *backend)
{
    static const family attention = {"attention", make_attention};
    now = how;
    environment_set("LYRE_CUDNN_ALWAYS", "1");
    lyre_model *model = case_model(&attention, 0);
    lyre_session *oracle = case_session(model, "ref", 1);
    lyre_session *session = case_session_with(
        model, (lyre_session_options){.backend = "cudnn", .precision = LYRE_PRECISION_FP16});
    assert_ok(lyre_session_prepare(session, test_error));
    lyre_tensor expected = run_for_output(model, oracle);
    lyre_tensor found = run_for_output(model, session);
    int since = how.mask ? 91400 : how.offsets && how.causal ? 90700 : 0;
    bool is_old = lyre_session_describe(session)->cudnn_version < since;
    assert_string_equal(attention_backend(session), is_old ? "cuda" : backend);
    for (int64_t i = 0, count = lyre_tensor_elements(&found); i < count; i++)
        if (!(fabsf(((float *)found.data)[i] - ((float *)expected.data)[i]) <= 8 * 0x1p-11F))
            fail_msg("item %d, query %d is wrong", (int)(i / (count / BATCH)),
                     (int)(i / HEAD_SIZE % QUERIES));
    lyre_session_free(session);
    lyre_session_free(oracle);
    lyre_model_free(model);
}

TEST(lengths_hide_keys)
{
    check((form){.lengths = true}, "cudnn");
    check((form){.lengths = true, .offsets = true, .mask = true}, "cudnn");
}

TEST(a_causal_mask_starts_at_the_first_key)
{
    check((form){.causal = true}, "cudnn");
    check((form){.lengths = true, .causal = true, .mask = true}, "cudnn");
}

TEST(offsets_move_it)
{
    check((form){.offsets = true, .causal = true}, "cudnn");
    check((form){.lengths = true, .offsets = true, .causal = true}, "cudnn");
    check((form){.lengths = true, .offsets = true, .causal = true, .mask = true}, "cuda");
}

RUN_TESTS(cmocka_unit_test(lengths_hide_keys),
          cmocka_unit_test(a_causal_mask_starts_at_the_first_key),
          cmocka_unit_test(offsets_move_it))
