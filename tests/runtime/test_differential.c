/* Every backend and instruction set against ref, on random models. LYRE_TEST_SEEDS sets how many
 * there are of each family. A new backend joins by a row in `contenders`. */
#include "support/cases.h"
#include "support/fake_device.h"

#include <math.h>
#include <stdlib.h>

typedef struct contender {
    const char *backend;
    const char *simd; /* the cap on the CPU's instruction set */
    int threads;
    bool complete; /* it has kernels for every family */
} contender;

static const contender contenders[] = {
    {"cpu", "plain", 1, true}, {"cpu", "plain", 2, true},  {"cpu", "avx2", 1, true},
    {"cpu", "avx2", 3, true},  {"cpu", "avx512", 1, true}, {"cpu", "avx512", 4, true},
    {"fake", "", 2, false},
};

/* An fp32 sum of the thousands of terms here errs by a few 1e-6 of the results' size. A tail can
 * hide that size, as a clamp does, so the bound is never less than for results of size 10. */
#define TOLERANCE 1e-5
#define LEAST_SIZE 10

enum {
    CANARIES = 64
};

static double typical_size(const float *values, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = isfinite(values[i]) ? fmax(largest, fabsf(values[i])) : largest;
    return largest;
}

/* The index of the first element that is wrong, or -1. */
static int64_t find_difference(const float *found, const float *expected, int64_t count,
                               double least_size)
{
    double bound = TOLERANCE * fmax(typical_size(expected, count), least_size);
    for (int64_t i = 0; i < count; i++)
        if (found[i] != expected[i] && !(fabs((double)found[i] - expected[i]) <= bound))
            return i;
    return -1;
}

static bool ran_main_step(lyre_session *session, const family *family, const char *backend)
{
    const lyre_step_info *step;
    for (size_t i = 0; (step = lyre_session_step(session, i)); i++)
        if (strncmp(step->op, family->name, strlen(family->name)) == 0 &&
            strcmp(step->backend, backend) == 0)
            return true;
    return false;
}

/* The output goes to a buffer between canaries. Returns whether the contender did the work. */
static bool check_case(const family *family, uint64_t seed, const contender *who,
                       const lyre_tensor *expected)
{
    setenv("LYRE_SIMD", who->simd, 1);
    lyre_model *model = case_model(family, seed);
    lyre_session *session = case_session(model, who->backend, who->threads);
    int64_t count = lyre_tensor_elements(expected);
    float *buffer = malloc((count + 2L * CANARIES) * sizeof *buffer);
    for (int64_t i = 0; i < count + 2L * CANARIES; i++)
        buffer[i] = NAN;
    lyre_tensor output = *expected;
    output.data = buffer + CANARIES;
    assert_ok(lyre_session_set_output(session, "y", &output, test_error));
    assert_ok(lyre_session_run(session, test_error));

    bool sums = strcmp(family->name, "matmul") == 0 || strcmp(family->name, "conv") == 0;
    int64_t wrong = find_difference(output.data, expected->data, count, sums ? LEAST_SIZE : 1);
    if (wrong >= 0)
        fail_msg("family %d (%s), seed %d, on %s %s with %d threads: element %d is %.9g, not %.9g",
                 (int)(family - families), family->name, (int)seed, who->backend, who->simd,
                 who->threads, (int)wrong, buffer[CANARIES + wrong],
                 ((float *)expected->data)[wrong]);
    for (int i = 0; i < CANARIES; i++)
        assert_true(isnan(buffer[i]) && isnan(buffer[CANARIES + count + i]));

    bool ran = ran_main_step(session, family, who->backend);
    free(buffer);
    lyre_session_free(session);
    lyre_model_free(model);
    return ran;
}

static void check_family(const family *family, int64_t seeds)
{
    int64_t ran[COUNT_OF(contenders)] = {0};
    for (int64_t seed = 1; seed <= seeds; seed++) {
        lyre_model *model = case_model(family, seed);
        lyre_session *oracle = case_session(model, "ref", 1);
        lyre_tensor expected = run_for_output(model, oracle);
        for (size_t i = 0; i < COUNT_OF(contenders); i++)
            ran[i] += check_case(family, seed, &contenders[i], &expected);
        lyre_session_free(oracle);
        lyre_model_free(model);
    }
    for (size_t i = 0; i < COUNT_OF(contenders); i++)
        if (contenders[i].complete && ran[i] < seeds / 2)
            fail_msg("%s ran only %d of family %s", contenders[i].backend, (int)ran[i],
                     family->name);
}

/* An instruction set that this processor lacks is tested as the next one down. */
static void list_contenders(void)
{
    for (const contender *who = contenders; who < contenders + COUNT_OF(contenders); who++) {
        setenv("LYRE_SIMD", who->simd, 1);
        lyre_model *model = case_model(families, 1);
        lyre_session *session = case_session(model, who->backend, who->threads);
        print_message("%s %s, threads %d: %s\n", who->backend, who->simd, who->threads,
                      lyre_session_describe(session)->device);
        lyre_session_free(session);
        lyre_model_free(model);
    }
}

TEST(every_backend_agrees_with_ref)
{
    fake_register();
    list_contenders();
    const char *asked = getenv("LYRE_TEST_SEEDS");
    for (size_t i = 0; i < family_count; i++)
        check_family(&families[i], asked ? strtol(asked, NULL, 10) : 100);
    assert_int_equal(fake.blocks, 0);
}

RUN_TESTS(cmocka_unit_test(every_backend_agrees_with_ref))
