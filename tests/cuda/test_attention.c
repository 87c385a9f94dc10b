/* Attention over a cache has the same bits whatever the capacity is, and whatever lies past the
 * length. The differential test has the variety of attributes and layouts. */
#include "support/cases.h"
#include "support/simulator.h"

#include <math.h>
#include <stdlib.h>

enum {
    CACHE_HEADS = 2
};

typedef struct problem {
    const char *backend, *kernel;
    lyre_precision precision;
    int64_t group, queries, length, head_size, window;
    bool encoder;   /* the queries have a capacity too, and there is a mask in place of causality */
    bool unlimited; /* the queries have a capacity too, and only causality hides the unused keys */
    bool mask_rows; /* an encoder's mask differs from query to query */
    bool transposed;       /* the keys and values are stored by columns */
    lyre_dtype mask_dtype; /* if it is not the queries' */
    int since;             /* a cuDNN older than this leaves it to Lyre's kernel */
} problem;

static struct {
    problem problem;
    int64_t capacity;
    double unused;
} now;

/* (CACHE_HEADS, heads, capacity, columns), in which no used element depends on the capacity. */
static value rows_of(maker *m, int64_t start, int64_t heads, int64_t length, int64_t capacity,
                     int64_t columns)
{
    graph *g = m->g;
    view rows = view_dense(LYRE_F32, 4, (int64_t[]){CACHE_HEADS, heads, capacity, columns});
    rows.buffer = m->pool->buffer;
    rows.offset = start;
    memcpy(rows.strides, (int64_t[]){20011, heads < 100 ? 1009 : 3, 41, 1}, 4 * sizeof(int64_t));
    value used =
        build_binary_scalar(g, LYRE_MAP_LESS, build_positions(g, capacity, 1), (double)length);
    return build_dense(
        g, build_select(g, used, build_view(g, rows), build_scalar(g, LYRE_F32, now.unused)));
}

static view for_each_head(value x, int64_t rows, int64_t columns)
{
    view spread;
    assert_true(
        view_broadcast(x, 4, (int64_t[]){CACHE_HEADS, now.problem.group, rows, columns}, &spread));
    return spread;
}

static view cache_of(maker *m, int64_t start)
{
    const problem *p = &now.problem;
    value rows = rows_of(m, start, 1, p->length, now.capacity, p->head_size);
    if (p->transposed)
        rows = build_move_axis(m->g, build_dense(m->g, build_move_axis(m->g, rows, 2, 3)), 2, 3);
    return for_each_head(rows, now.capacity, p->head_size);
}

static value make_attention(maker *m)
{
    graph *g = m->g;
    const problem *p = &now.problem;
    int64_t n = now.capacity;
    int64_t queries = p->encoder || p->unlimited ? n : p->queries;
    int64_t d = p->head_size;
    view inputs[LYRE_ATTENTION_INPUTS] = {*rows_of(m, 0, p->group, p->queries, queries, d),
                                          cache_of(m, 100000), cache_of(m, 200000)};
    if (!p->unlimited)
        inputs[LYRE_ATTENTION_LENGTHS] =
            for_each_head(build_scalar(g, LYRE_I32, (double)p->length), 1, 1);
    if (p->encoder) {
        value mask =
            build_move_axis(g, rows_of(m, 300000, 1, p->length, n, p->mask_rows ? n : 1), 2, 3);
        mask = build_dense(g, mask);
        if (p->mask_dtype)
            mask = build_narrowed(g, mask, p->mask_dtype);
        inputs[LYRE_ATTENTION_MASK] = for_each_head(mask, queries, n);
    } else if (!p->unlimited) {
        value offset = build_scalar(g, LYRE_I32, (double)(p->length - queries));
        inputs[LYRE_ATTENTION_OFFSETS] = for_each_head(offset, 1, 1);
    }
    node *attention = graph_node(g, LYRE_OP_ATTENTION, COUNT_OF(inputs), inputs);
    attention->attributes.attention.scale = fmin(0.7, 4 / sqrt((double)d));
    attention->attributes.attention.causal = !p->encoder;
    attention->attributes.attention.window = p->window;
    return emit_stored(g, attention, view_dense(LYRE_F32, 4, inputs->shape));
}

static const char *attention_kernel(lyre_session *session)
{
    const lyre_step_info *step;
    for (size_t i = 0; (step = lyre_session_step(session, i)); i++)
        if (strstr(step->op, "attention"))
            return step->kernel;
    return "";
}

static size_t result_elements(const problem *p)
{
    return CACHE_HEADS * p->group * p->queries * p->head_size;
}

/* The rows of the queries that are in use. */
static float *attend(problem p, int64_t capacity, double unused)
{
    static const family attention = {"attention", make_attention};
    now.problem = p;
    now.capacity = capacity;
    now.unused = unused;
    lyre_model *model = case_model(&attention, 0);
    lyre_session *session = case_session_with(
        model, (lyre_session_options){.backend = p.backend, .precision = p.precision});
    assert_ok(lyre_session_prepare(session, test_error));
    lyre_tensor y = run_for_output(model, session);
    if (lyre_session_describe(session)->cudnn_version < p.since)
        p.kernel = "tensor cores";
    bool is_old_gpu = strstr(attention_kernel(session), "need compute capability");
    if (!strstr(attention_kernel(session), p.kernel) && !is_old_gpu)
        fail_msg("expected the kernel '%s', found '%s'", p.kernel, attention_kernel(session));
    float *rows = malloc(result_elements(&p) * sizeof *rows);
    for (int64_t head = 0; head < CACHE_HEADS * p.group; head++)
        memcpy(rows + head * p.queries * p.head_size,
               (float *)y.data + head * y.shape[2] * p.head_size,
               p.queries * p.head_size * sizeof *rows);
    lyre_session_free(session);
    lyre_model_free(model);
    return rows;
}

static void check(problem p, int64_t capacity, int64_t other_capacity)
{
    problem on_ref = p;
    on_ref.backend = "ref";
    on_ref.kernel = "";
    on_ref.since = 0;
    on_ref.precision = LYRE_PRECISION_MODEL;
    float *expected = attend(on_ref, p.length, 0);
    float *found = attend(p, capacity, 0);
    float tolerance = p.precision == LYRE_PRECISION_FP16   ? 8 * 0x1p-11F
                      : p.precision == LYRE_PRECISION_BF16 ? 8 * 0x1p-8F
                                                           : 1e-5F;
    for (size_t i = 0; i < result_elements(&p); i++)
        assert_true(fabsf(found[i] - expected[i]) <= tolerance);

    static const double unused[] = {NAN, INFINITY};
    for (size_t i = 0; i < COUNT_OF(unused); i++) {
        float *other = attend(p, i ? capacity : other_capacity, unused[i]);
        assert_true(memcmp((void *)other, (void *)found, result_elements(&p) * sizeof *found) == 0);
        free(other);
    }
    free(found);
    free(expected);
}

TEST(one_split_and_a_merge_of_one_give_the_same)
{
    check((problem){"cuda", "flash decoding", .group = 3, .queries = 1, .length = 70,
                    .head_size = 64},
          128, 512);
}

TEST(a_group_may_need_several_blocks_and_a_head_several_tiles)
{
    check((problem){"cuda", "flash decoding", .group = 5, .queries = 2, .length = 257,
                    .head_size = 72},
          257, 400);
}

TEST(there_may_be_more_splits_than_a_warp_has_lanes)
{
    check((problem){"cuda", "flash decoding", .group = 1, .queries = 1, .length = 4500,
                    .head_size = 8, .window = 4300},
          4500, 5000);
}

/* It takes the simulator a minute, so it waits to be asked for many seeds. */
TEST(there_may_be_more_heads_than_counters)
{
    if (!getenv("LYRE_TEST_SEEDS"))
        skip();
    check((problem){"cuda", "flash decoding", .group = 2050, .queries = 8, .length = 130,
                    .head_size = 8, .window = 4},
          130, 130);
}

TEST(tensor_cores_follow_the_length)
{
    problem p = {"cuda",        "tensor cores", LYRE_PRECISION_FP16, .group = 1,
                 .queries = 20, .length = 150,  .head_size = 24,     .window = 70};
    check(p, 150, 256);
    p.precision = LYRE_PRECISION_BF16;
    p.head_size = 72;
    p.transposed = true;
    check(p, 150, 256);
}

/* A block has 16 queries at the first capacity, and 32 or 64 at the second. */
TEST(the_grid_changes_no_bit)
{
    problem p = {"cuda",        "tensor cores", LYRE_PRECISION_FP16, .group = 6,
                 .queries = 70, .length = 70,   .head_size = 16,     .encoder = true};
    check(p, 70, 200);
    p.mask_rows = true;
    check(p, 70, 360);
}

/* It is copied as it is where it has aligned rows of the queries' type, and otherwise widened. */
TEST(a_mask_may_have_any_alignment_and_type)
{
    problem p = {"cuda",           "tensor cores",  LYRE_PRECISION_BF16,
                 .group = 1,       .queries = 37,   .length = 37,
                 .head_size = 136, .encoder = true, .mask_rows = true};
    check(p, 37, 48);
    p.head_size = 8;
    p.mask_dtype = LYRE_F16;
    check(p, 37, 48);
}

/* The tile on the diagonal then has values that are not finite, and takes the slow way. */
TEST(causality_alone_keeps_out_what_is_past_the_length)
{
    problem p = {"cuda",        "tensor cores", LYRE_PRECISION_FP16, .group = 1,
                 .queries = 75, .length = 75,   .head_size = 32,     .unlimited = true};
    check(p, 80, 90);
    p.precision = LYRE_PRECISION_BF16;
    p.queries = p.length = 21;
    p.head_size = 256;
    p.window = 9;
    check(p, 24, 30);
}

TEST(a_prompt_follows_the_length)
{
    check((problem){"cuda", "tiled", .group = 2, .queries = 20, .length = 150, .head_size = 16,
                    .window = 70},
          150, 256);
}

/* Its engine depends on the capacity, and so may its rounding. */
TEST(cudnn_never_sees_what_is_past_the_length)
{
    environment_set("LYRE_CUDNN_ALWAYS", "1");
    problem p = {"cudnn",       "with lengths", LYRE_PRECISION_FP16, .group = 1,
                 .queries = 21, .length = 21,   .head_size = 32,     .encoder = true};
    p.since = 91400;
    check(p, 32, 32);
    p.encoder = false;
    p.group = 3;
    p.length = 30;
    p.since = 90700;
    check(p, 45, 45);
}

RUN_TESTS(cmocka_unit_test(one_split_and_a_merge_of_one_give_the_same),
          cmocka_unit_test(a_group_may_need_several_blocks_and_a_head_several_tiles),
          cmocka_unit_test(there_may_be_more_splits_than_a_warp_has_lanes),
          cmocka_unit_test(there_may_be_more_heads_than_counters),
          cmocka_unit_test(tensor_cores_follow_the_length),
          cmocka_unit_test(the_grid_changes_no_bit),
          cmocka_unit_test(a_mask_may_have_any_alignment_and_type),
          cmocka_unit_test(causality_alone_keeps_out_what_is_past_the_length),
          cmocka_unit_test(a_prompt_follows_the_length),
          cmocka_unit_test(cudnn_never_sees_what_is_past_the_length))
