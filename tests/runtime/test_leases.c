/* Outputs that stay on a device, and that the caller takes over. */
#include "support/fake_device.h"
#include "support/testing.h"

#include <math.h>
#include <pthread.h>

enum {
    PIXELS = 28 * 28,
    CLASSES = 10,
    IMAGES = 6
};

static const lyre_tensor on_device = {.memory = LYRE_MEMORY_DEVICE};
static float pixels[IMAGES * PIXELS];
static float expected[IMAGES][CLASSES]; /* from ref */
static lyre_model *model;
static lyre_session *session;

static lyre_tensor classify(lyre_session *classifier, int64_t image)
{
    lyre_tensor input = {
        .dtype = LYRE_F32, .rank = 4, .shape = {1, 1, 28, 28}, .data = pixels + image * PIXELS};
    assert_ok(lyre_session_set_input(classifier, "image", &input, test_error));
    return run_for_output(model, classifier);
}

static lyre_lease *take(const lyre_tensor *output)
{
    lyre_lease *lease;
    assert_ok(lyre_session_lease_output(session, output, &lease, test_error));
    return lease;
}

static void check_scores(const lyre_tensor *output, int image)
{
    float scores[CLASSES];
    assert_int_equal(output->memory, LYRE_MEMORY_DEVICE);
    /* The fake device's upload is a plain copy. */
    assert_ok(fake_backend.device->upload(NULL, scores, output->data, sizeof scores, test_error));
    for (int i = 0; i < CLASSES; i++)
        assert_true(fabsf(scores[i] - expected[image][i]) < 1e-5F);
}

static int set_up(void **unused)
{
    (void)unused;
    fake_register();
    fill_randomly(&(rng){0}, pixels, COUNT_OF(pixels));
    assert_ok(lyre_model_load(DEMO_MODEL, &model, test_error));
    lyre_session *ref = open_session(model, "ref", 1);
    for (int image = 0; image < IMAGES; image++)
        memcpy(expected[image], classify(ref, image).data, sizeof *expected);
    lyre_session_free(ref);
    session = open_session(model, "fake", 1);
    assert_ok(lyre_session_set_output(session, "probabilities", &on_device, test_error));
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    lyre_session_free(session);
    lyre_model_free(model);
    return fake.blocks;
}

TEST(a_taken_output_outlives_runs_its_session_and_its_model)
{
    lyre_tensor outputs[3];
    lyre_lease *leases[3];
    for (int i = 0; i < 3; i++) {
        outputs[i] = classify(session, i);
        leases[i] = take(&outputs[i]);
    }
    lyre_session_free(session);
    lyre_model_free(model);
    session = NULL;
    model = NULL;
    for (int i = 0; i < 3; i++) {
        check_scores(&outputs[i], i);
        lyre_lease_release_after(leases[i], NULL);
    }
}

TEST(a_loop_that_holds_its_last_result_alternates_between_two_blocks)
{
    lyre_lease *last = NULL;
    for (int image = 0; image < IMAGES; image++) {
        if (image == 2)
            fake.next_allocation = LYRE_ERROR_MEMORY;
        lyre_tensor output = classify(session, image);
        check_scores(&output, image);
        lyre_lease *next = take(&output);
        lyre_lease_release(last);
        last = next;
    }
    fake.next_allocation = LYRE_OK;
    lyre_lease_release(last);
}

TEST(a_hoard_of_results_is_freed_and_not_kept_by_the_session)
{
    classify(session, 0);
    int before = fake.blocks;
    lyre_lease *leases[IMAGES];
    for (int i = 0; i < IMAGES; i++) {
        lyre_tensor output = classify(session, i);
        leases[i] = take(&output);
    }
    for (int i = 0; i < IMAGES; i++)
        lyre_lease_release(leases[i]);
    assert_int_equal(fake.blocks, before);
}

static void *release_lease(void *lease)
{
    lyre_lease_release(lease);
    return NULL;
}

TEST(another_thread_can_release_during_a_run)
{
    lyre_session_free(session);
    session = open_session(model, "cpu", 1);
    lyre_tensor output = classify(session, 0);
    for (int image = 1; image < IMAGES; image++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, release_lease, take(&output)), 0);
        output = classify(session, image);
        pthread_join(thread, NULL);
        assert_true(fabsf(*(float *)output.data - *expected[image]) < 1e-5F);
    }
}

TEST(only_the_sessions_own_finished_output_can_be_taken_and_only_once)
{
    lyre_lease *lease;
    lyre_tensor output = {.data = pixels};
    assert_fails(lyre_session_lease_output(session, &output, &lease, test_error),
                 LYRE_ERROR_ARGUMENT, "only a finished run");
    output = classify(session, 0);
    lyre_lease *first = take(&output);
    assert_fails(lyre_session_lease_output(session, &output, &lease, test_error),
                 LYRE_ERROR_ARGUMENT, "still in the session's own memory");
    assert_true(!lease);
    lyre_lease_release(first);

    float scores[CLASSES];
    output = (lyre_tensor){.dtype = LYRE_F32, .data = scores, .bytes = sizeof scores};
    assert_ok(lyre_session_set_output(session, "probabilities", &output, test_error));
    output = classify(session, 0);
    assert_fails(lyre_session_lease_output(session, &output, &lease, test_error),
                 LYRE_ERROR_ARGUMENT, "still in the session's own memory");
}

TEST(an_output_stays_only_on_the_sessions_own_device)
{
    lyre_tensor elsewhere = {.memory = LYRE_MEMORY_DEVICE, .device = 1};
    assert_fails(lyre_session_set_output(session, "probabilities", &elsewhere, test_error),
                 LYRE_ERROR_INPUT, "expected memory on device 0");
    lyre_session *cpu = open_session(model, "cpu", 1);
    assert_fails(lyre_session_set_output(cpu, "probabilities", &on_device, test_error),
                 LYRE_ERROR_INPUT, "expected host memory");
    lyre_session_free(cpu);
    assert_ok(lyre_session_set_output(session, "probabilities", NULL, test_error));
    assert_int_equal(classify(session, 0).memory, LYRE_MEMORY_HOST);
}

#define WITH_DEMO(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(WITH_DEMO(a_taken_output_outlives_runs_its_session_and_its_model),
          WITH_DEMO(a_loop_that_holds_its_last_result_alternates_between_two_blocks),
          WITH_DEMO(a_hoard_of_results_is_freed_and_not_kept_by_the_session),
          WITH_DEMO(another_thread_can_release_during_a_run),
          WITH_DEMO(only_the_sessions_own_finished_output_can_be_taken_and_only_once),
          WITH_DEMO(an_output_stays_only_on_the_sessions_own_device))
