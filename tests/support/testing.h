/* cmocka, and what the C tests share. They run from the project's root. */
#ifndef LYRE_TESTS_TESTING_H
#define LYRE_TESTS_TESTING_H

#include "base/common.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* cmocka does not declare that a failed assertion never returns. */
#ifdef __clang_analyzer__
#undef assert_non_null
#define assert_non_null(pointer) ((pointer) ? (void)0 : __builtin_trap())
#endif

#define DEMO_MODEL "tools/demo/lenet5.onnx"

#define TEST(name) static void name(void **unused __attribute__((unused)))

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

/* For the two macros below: the call names this as its error. */
extern lyre_error *const test_error;

void check_status(lyre_status found, lyre_status expected, const char *words, const char *file,
                  int line);

#define assert_ok(call) check_status(call, LYRE_OK, "", __FILE__, __LINE__)

/* The call must fail with this status, and with these words in its message. */
#define assert_fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)

/* A seeded generator that is the same on every machine. */
typedef struct rng {
    uint64_t seed, count;
} rng;

/* From `low` to `high`, both included. */
int64_t random_between(rng *rng, int64_t low, int64_t high);
bool one_in(rng *rng, int chances);

/* From -1 to 1. */
void fill_randomly(rng *rng, float *values, int64_t count);

lyre_session *open_session(lyre_model *model, const char *backend, int threads);

/* Runs, and gives the model's first output. */
lyre_tensor run_for_output(lyre_model *model, lyre_session *session);

#endif
