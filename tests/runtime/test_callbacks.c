/* The callbacks that `lyre tune` and `lyre compare` rest on, where the program does not reach. */
#include "support/testing.h"

#include <stdio.h>

typedef struct record {
    size_t calls, stop_at; /* the second counts from 1 */
    size_t total;
    uint64_t ids[32];
} record;

static lyre_status count_call(record *r, lyre_error *error)
{
    if (++r->calls != r->stop_at)
        return LYRE_OK;
    snprintf(error->message, sizeof error->message, "enough");
    return LYRE_ERROR_LIMIT;
}

static lyre_status note_progress(void *context, size_t done, size_t total, lyre_error *error)
{
    record *r = context;
    assert_int_equal(done, r->calls);
    r->total = total;
    return count_call(r, error);
}

static lyre_status note_result(void *context, const lyre_observation *seen, lyre_error *error)
{
    record *r = context;
    assert_int_equal(seen->index, r->calls);
    assert_int_equal(seen->result->bytes, lyre_tensor_bytes(seen->result));
    assert_true(seen->id && r->calls < COUNT_OF(r->ids));
    for (size_t i = 0; i < r->calls; i++)
        assert_true(r->ids[i] != seen->id);
    r->ids[r->calls] = seen->id;
    return count_call(r, error);
}

static lyre_session *open_demo(const char *backend, record *progress)
{
    static float pixels[28 * 28];
    lyre_tensor image = {.dtype = LYRE_F32, .rank = 4, .shape = {1, 1, 28, 28}, .data = pixels};
    lyre_session_options options = {.size = sizeof options,
                                    .backend = backend,
                                    .progress = progress ? note_progress : NULL,
                                    .progress_context = progress};
    lyre_model *model;
    lyre_session *session;
    assert_ok(lyre_model_load(DEMO_MODEL, &model, test_error));
    assert_ok(lyre_session_create(model, &options, &session, test_error));
    lyre_model_free(model);
    assert_ok(lyre_session_set_input(session, "image", &image, test_error));
    return session;
}

TEST(progress_counts_every_node_and_can_stop)
{
    record r = {.stop_at = 3};
    lyre_session *session = open_demo("cpu", &r);
    assert_fails(lyre_session_prepare(session, test_error), LYRE_ERROR_LIMIT, "enough");
    r = (record){0};
    assert_ok(lyre_session_prepare(session, test_error));
    assert_ok(lyre_session_run(session, test_error));
    assert_int_equal(r.calls, r.total + 1);
    lyre_session_free(session);
}

TEST(an_observer_can_stop_a_run_and_be_removed)
{
    record r = {.stop_at = 2};
    lyre_session *session = open_demo("cpu", NULL);
    assert_ok(lyre_session_observe(session, note_result, &r, test_error));
    assert_fails(lyre_session_run(session, test_error), LYRE_ERROR_LIMIT, "enough");
    assert_ok(lyre_session_observe(session, NULL, NULL, test_error));
    assert_ok(lyre_session_run(session, test_error));
    assert_int_equal(r.calls, 2);
    assert_fails(lyre_session_observe(NULL, note_result, &r, test_error), LYRE_ERROR_ARGUMENT,
                 "NULL");
    lyre_session_free(session);
}

TEST(backends_agree_on_ids)
{
    record records[2] = {0};
    for (int i = 0; i < 2; i++) {
        lyre_session *session = open_demo(i ? "ref" : "cpu", NULL);
        assert_ok(lyre_session_observe(session, note_result, &records[i], test_error));
        assert_ok(lyre_session_run(session, test_error));
        assert_int_equal(records[i].calls, lyre_session_describe(session)->step_count);
        lyre_session_free(session);
    }
    assert_memory_equal(records[0].ids, records[1].ids, sizeof records[0].ids);
}

RUN_TESTS(cmocka_unit_test(progress_counts_every_node_and_can_stop),
          cmocka_unit_test(an_observer_can_stop_a_run_and_be_removed),
          cmocka_unit_test(backends_agree_on_ids))
