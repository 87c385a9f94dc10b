/* Checks of dist.h that every rank runs, by itself or under mpirun. Each rank works out for itself
 * what it should get. Rank 0 ends by saying what was used.
 *
 *   ranks BACKEND CHECK...    with tensors on the backend's device, or for "cpu" on the host
 *
 * A CHECK is a name from the table at the end, or the path of a model to run. */
#include <lyre/dist.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define SUCCEEDS(call) expect((call) == LYRE_OK, #call, __LINE__)
#define FAILS(call, text) expect((call) != LYRE_OK && strstr(error.message, text), #call, __LINE__)

static lyre_comm *world;
static lyre_error error;
static const char *backend;
static lyre_memory memory;

static void expect(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d fails: %s\nthe last error: %s\n", line, text, error.message);
    lyre_comm_abort(world, 1);
    abort();
}

static int rank_in(const lyre_comm *comm)
{
    return lyre_comm_describe(comm)->rank;
}

static int size_of(const lyre_comm *comm)
{
    return lyre_comm_describe(comm)->size;
}

static lyre_tensor make(lyre_comm *comm, lyre_dtype dtype, int64_t count, lyre_memory place)
{
    lyre_tensor tensor = {.dtype = dtype, .rank = 1, .shape = {count}, .memory = place};
    SUCCEEDS(lyre_comm_allocate(comm, &tensor, &error));
    return tensor;
}

/* ---- Collectives ---------------------------------------------------------------------------- */

/* From 0 to 3, so that sums and products over four ranks are exact in every type. */
static double given(int rank, int64_t index)
{
    return (double)((uint32_t)((index + 1) * (2 * rank + 3) * 2654435761U) >> 30);
}

static double held(lyre_dtype dtype, int rank, int64_t index)
{
    return dtype == LYRE_BOOL ? given(rank, index) > 0 : given(rank, index);
}

static double combined(lyre_dtype dtype, lyre_combine combine, int size, int64_t index)
{
    double result = held(dtype, 0, index);
    for (int rank = 1; rank < size; rank++) {
        double next = held(dtype, rank, index);
        result = combine == LYRE_COMBINE_PRODUCT ? result * next
                 : combine == LYRE_COMBINE_MIN   ? fmin(result, next)
                 : combine == LYRE_COMBINE_MAX   ? fmax(result, next)
                                                 : result + next;
    }
    return combine == LYRE_COMBINE_MEAN ? result / size : result;
}

static lyre_tensor make_own(lyre_comm *comm, lyre_dtype dtype, int64_t count)
{
    lyre_tensor values = make(comm, LYRE_F64, count, LYRE_MEMORY_HOST);
    lyre_tensor typed = make(comm, dtype, count, LYRE_MEMORY_HOST);
    lyre_tensor placed = make(comm, dtype, count, memory);
    for (int64_t i = 0; i < count; i++)
        ((double *)values.data)[i] = held(dtype, rank_in(comm), i);
    SUCCEEDS(lyre_tensor_convert(&values, &typed, &error));
    SUCCEEDS(lyre_comm_copy(comm, &typed, &placed, &error));
    lyre_comm_release(comm, &values);
    lyre_comm_release(comm, &typed);
    return placed;
}

/* Takes a tensor, and gives its elements for the caller to free. */
static double *take_values(lyre_comm *comm, lyre_tensor *tensor)
{
    int64_t count = lyre_tensor_elements(tensor);
    lyre_tensor typed = make(comm, tensor->dtype, count, LYRE_MEMORY_HOST);
    lyre_tensor values = {LYRE_F64, 1, {count}, .data = calloc(count + 1, sizeof(double))};
    SUCCEEDS(lyre_comm_copy(comm, tensor, &typed, &error));
    SUCCEEDS(lyre_tensor_convert(&typed, &values, &error));
    lyre_comm_release(comm, &typed);
    lyre_comm_release(comm, tensor);
    return values.data;
}

/* Only a mean may be inexact: a third, rounded twice to as few as 8 bits. */
static void expect_combined(lyre_comm *comm, lyre_tensor *result, lyre_combine combine,
                            int64_t first)
{
    double *found = take_values(comm, result);
    double slack = combine != LYRE_COMBINE_MEAN                              ? 0
                   : result->dtype == LYRE_F16 || result->dtype == LYRE_BF16 ? 0x1p-6
                                                                             : 1e-6;
    for (int64_t i = 0; i < result->shape[0]; i++) {
        double expected = combined(result->dtype, combine, size_of(comm), first + i);
        EXPECT(fabs(found[i] - expected) <= slack * expected);
    }
    free(found);
}

static void check_moves(lyre_comm *comm, lyre_dtype dtype, int64_t count)
{
    int last = size_of(comm) - 1;
    lyre_tensor own = make_own(comm, dtype, count);
    lyre_tensor all = make(comm, dtype, count * size_of(comm), memory);
    SUCCEEDS(lyre_comm_all_gather(comm, &own, &all, &error));
    SUCCEEDS(lyre_comm_broadcast(comm, &own, last, &error));
    double *gathered = take_values(comm, &all);
    double *received = take_values(comm, &own);
    for (int64_t i = 0; i < count; i++) {
        EXPECT(received[i] == held(dtype, last, i));
        for (int rank = 0; rank <= last; rank++)
            EXPECT(gathered[rank * count + i] == held(dtype, rank, i));
    }
    free(gathered);
    free(received);
}

static void check_reductions(lyre_comm *comm, lyre_dtype dtype, lyre_combine combine, int64_t count)
{
    int root = size_of(comm) / 2;
    bool is_root = rank_in(comm) == root;
    lyre_tensor own = make_own(comm, dtype, count * size_of(comm));
    lyre_tensor part = make(comm, dtype, count, memory);
    SUCCEEDS(lyre_comm_reduce_scatter(comm, &own, &part, combine, &error));
    expect_combined(comm, &part, combine, rank_in(comm) * count);

    lyre_tensor whole = make(comm, dtype, own.shape[0], memory);
    SUCCEEDS(lyre_comm_reduce(comm, &own, is_root ? &whole : NULL, combine, root, &error));
    if (is_root)
        expect_combined(comm, &whole, combine, 0);
    lyre_comm_release(comm, &whole);

    SUCCEEDS(lyre_comm_all_reduce(comm, &own, &own, combine, &error));
    expect_combined(comm, &own, combine, 0);
}

static void check_collectives(void)
{
    static const lyre_dtype reals[] = {LYRE_F32, LYRE_F64, LYRE_F16, LYRE_BF16};
    static const lyre_dtype integers[] = {LYRE_U8,  LYRE_I8,  LYRE_U16, LYRE_I16,
                                          LYRE_U32, LYRE_I32, LYRE_U64, LYRE_I64};
    for (lyre_combine combine = LYRE_COMBINE_SUM; combine <= LYRE_COMBINE_MAX; combine++) {
        for (size_t i = 0; i < COUNT_OF(reals); i++)
            check_reductions(world, reals[i], combine, 37);
        for (size_t i = 0; combine != LYRE_COMBINE_MEAN && i < COUNT_OF(integers); i++)
            check_reductions(world, integers[i], combine, 37);
    }
    check_reductions(world, LYRE_BOOL, LYRE_COMBINE_MIN, 37);
    check_reductions(world, LYRE_F32, LYRE_COMBINE_SUM, 0);
    check_reductions(world, LYRE_F32, LYRE_COMBINE_SUM, 100003);
    check_moves(world, LYRE_I16, 37);
    check_moves(world, LYRE_F64, 100003);
}

/* Each rank's bytes are alike but for marks at the ends and around 2^26 and 2^31, where a count
 * might be cut. */
static void check_long(int64_t count)
{
    const int64_t marks[] = {0, (1 << 26) - 1, 1 << 26, INT32_MAX % count, count - 2, count - 1};
    int size = size_of(world);
    int rank = rank_in(world);
    lyre_tensor host = make(world, LYRE_U8, count * size, LYRE_MEMORY_HOST);
    lyre_tensor head = {LYRE_U8, 1, {count}, .data = host.data};
    lyre_tensor own = make(world, LYRE_U8, count, memory);
    lyre_tensor all =
        memory == LYRE_MEMORY_HOST ? host : make(world, LYRE_U8, count * size, memory);
    uint8_t *bytes = memset(host.data, rank + 1, count);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        bytes[marks[i]] = (uint8_t)(rank + 10);
    SUCCEEDS(lyre_comm_copy(world, &head, &own, &error));

    /* Every rank then has every rank's bytes, whose sum is `size` times one rank's. */
    SUCCEEDS(lyre_comm_all_gather(world, &own, &all, &error));
    SUCCEEDS(lyre_comm_reduce_scatter(world, &all, &own, LYRE_COMBINE_SUM, &error));
    SUCCEEDS(lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_MAX, &error));
    SUCCEEDS(lyre_comm_broadcast(world, &own, size - 1, &error));
    SUCCEEDS(lyre_comm_copy(world, &own, &head, &error));
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        EXPECT(bytes[marks[i]] == size * (size + 9));
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        bytes[marks[i]] = (uint8_t)(size * size);
    EXPECT(*bytes == size * size && memcmp(bytes, bytes + 1, count - 1) == 0);
    if (memory != LYRE_MEMORY_HOST)
        lyre_comm_release(world, &all);
    lyre_comm_release(world, &own);
    lyre_comm_release(world, &host);
}

static void check_pieces(void)
{
    check_long((1 << 26) + 5);
}

static void check_huge(void)
{
    check_long((1LL << 31) + 5);
}

/* The same count in one buffer, so that two ranks fit a small machine. */
static void check_huge_in_place(void)
{
    int size = size_of(world);
    lyre_tensor own = make(world, LYRE_U8, (1LL << 31) + 5, LYRE_MEMORY_HOST);
    uint8_t *bytes = memset(own.data, rank_in(world) + 1, own.bytes);
    SUCCEEDS(lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_SUM, &error));
    EXPECT(*bytes == size * (size + 1) / 2 && memcmp(bytes, bytes + 1, own.bytes - 1) == 0);
    bytes[own.bytes - 1] = (uint8_t)rank_in(world);
    SUCCEEDS(lyre_comm_broadcast(world, &own, size - 1, &error));
    EXPECT(bytes[own.bytes - 1] == size - 1);
    lyre_comm_release(world, &own);
}

/* ---- Groups and messages -------------------------------------------------------------------- */

static void check_groups(void)
{
    int rank = rank_in(world);
    int size = size_of(world);
    lyre_comm *group;
    SUCCEEDS(lyre_comm_split(world, rank % 2, -rank, &group, &error));
    EXPECT(size_of(group) == (size + 1 - rank % 2) / 2);
    EXPECT(rank_in(group) == size_of(group) - 1 - rank / 2);
    check_reductions(group, LYRE_F32, LYRE_COMBINE_SUM, 5 + rank % 2);
    lyre_comm_free(group);

    SUCCEEDS(lyre_comm_split(world, rank ? 7 : -1, 0, &group, &error));
    EXPECT(rank ? rank_in(group) == rank - 1 : !group);
    lyre_comm_free(group);
}

static void check_messages(void)
{
    int32_t numbers[] = {rank_in(world), 7, 8};
    lyre_tensor three = {LYRE_I32, 1, {3}, .data = numbers};
    lyre_tensor two = {LYRE_I32, 1, {2}, .data = numbers};
    FAILS(lyre_comm_send(world, &three, rank_in(world), &error), "expected another of the");
    if (rank_in(world) == 1) {
        FAILS(lyre_comm_send(world, &three, 0, &error), "sends 3 int32, but rank 0 expects 2");
        FAILS(lyre_comm_send(world, &three, 0, &error), "but rank 0 sends 3");
        SUCCEEDS(lyre_comm_send(world, &three, 0, &error));
    } else if (rank_in(world) == 0 && size_of(world) > 1) {
        FAILS(lyre_comm_receive(world, &two, 1, &error), "expects 2 int32, but rank 1 sends 3");
        FAILS(lyre_comm_send(world, &three, 1, &error), "but rank 1 sends 3");
        SUCCEEDS(lyre_comm_receive(world, &three, 1, &error));
        EXPECT(numbers[0] == 1);
    }
}

/* ---- Failures ------------------------------------------------------------------------------- */

static void check_mistakes(void)
{
    bool is_odd_one = rank_in(world) == 1;
    lyre_tensor own = make_own(world, LYRE_I32, 8);
    lyre_tensor fewer = own;
    fewer.shape[0] -= is_odd_one;
    FAILS(lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_MEAN, &error), "no mean of int32");
    FAILS(lyre_comm_broadcast(world, &own, size_of(world), &error), "expected a root from 0");
    FAILS(lyre_comm_all_gather(world, &own, &own, &error),
          size_of(world) > 1 ? "8 elements do not give a result of 8" : "do not overlap");
    if (size_of(world) > 1) {
        FAILS(lyre_comm_broadcast(world, &fewer, 0, &error), "called for a broadcast of 7 int32");
        FAILS(is_odd_one ? lyre_comm_barrier(world, &error)
                         : lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_MAX, &error),
              "by max, but rank 1 on ");
        FAILS(lyre_comm_broadcast(world, is_odd_one ? NULL : &own, 0, &error), "rank 1 on ");
        snprintf(error.message, sizeof error.message, "the fault of %d", rank_in(world));
        EXPECT(lyre_comm_agree(world, rank_in(world) ? LYRE_ERROR_LIMIT : LYRE_OK, &error) ==
               LYRE_ERROR_LIMIT);
        EXPECT(strstr(error.message, ": the fault of 1"));
    }
    SUCCEEDS(lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_SUM, &error));
    expect_combined(world, &own, LYRE_COMBINE_SUM, 0);
}

/* The last rank leaves a group while the others still want it. */
static void check_leaving(void)
{
    lyre_comm *group;
    SUCCEEDS(lyre_comm_split(world, 0, 0, &group, &error));
    if (rank_in(group) < size_of(group) - 1)
        FAILS(lyre_comm_barrier(group, &error), "called for the communicator's end");
    lyre_comm_free(group);
}

/* These two end the job, with the status 3 if the failure is as it should be. */
static void end_broken(lyre_status status)
{
    EXPECT(status && lyre_comm_describe(world)->broken);
    fprintf(stderr, "%s\n", error.message);
    EXPECT(lyre_comm_barrier(world, &error) == status);
    lyre_comm_abort(world, 3);
}

static void check_absence(void)
{
    if (rank_in(world) == size_of(world) - 1)
        pause();
    end_broken(lyre_comm_barrier(world, &error));
}

/* For a communicator that has been made to fail or hang. */
static void check_breakage(void)
{
    lyre_tensor own = make_own(world, LYRE_F32, 8);
    end_broken(lyre_comm_all_reduce(world, &own, &own, LYRE_COMBINE_SUM, &error));
}

/* ---- Models --------------------------------------------------------------------------------- */

static lyre_tensor shaped(lyre_tensor tensor, const lyre_port *port, int64_t samples)
{
    tensor.rank = port->rank;
    memcpy(tensor.shape, port->shape, sizeof tensor.shape);
    tensor.shape[0] = samples;
    return tensor;
}

static int64_t sample_elements(const lyre_port *port)
{
    lyre_tensor one = shaped((lyre_tensor){0}, port, 1);
    return lyre_tensor_elements(&one);
}

/* Holds each sample against what `ref` gives for it in a run of its own. */
static void expect_outputs(lyre_model *model, const double *inputs, const double *outputs,
                           int64_t samples)
{
    const lyre_port *in = lyre_model_input(model, 0);
    const lyre_port *out = lyre_model_output(model, 0);
    int64_t width = sample_elements(in);
    int64_t classes = sample_elements(out);
    int64_t rows = in->shape[0] > 0 ? in->shape[0] : 1;
    lyre_tensor input = shaped(make(world, LYRE_F32, rows * width, LYRE_MEMORY_HOST), in, rows);
    lyre_session_options options = {sizeof options, .backend = "ref"};
    lyre_session *session;
    SUCCEEDS(lyre_session_create(model, &options, &session, &error));
    SUCCEEDS(lyre_session_set_input(session, in->name, &input, &error));
    for (int64_t sample = 0; sample < samples; sample++) {
        lyre_tensor expected;
        for (int64_t i = 0; i < rows * width; i++)
            ((float *)input.data)[i] = (float)inputs[sample * width + i % width];
        SUCCEEDS(lyre_session_run(session, &error));
        SUCCEEDS(lyre_session_get_output(session, out->name, &expected, &error));
        for (int64_t i = 0; i < classes; i++)
            EXPECT(fabs(outputs[sample * classes + i] - ((float *)expected.data)[i]) < 1e-4);
    }
    lyre_session_free(session);
    lyre_comm_release(world, &input);
}

/* The model has one input and one output, of floats. */
static void check_model(const char *path)
{
    lyre_model *model;
    lyre_session *session;
    lyre_session_options options = {sizeof options, .backend = backend};
    SUCCEEDS(lyre_comm_load_model(world, rank_in(world) ? NULL : path, NULL, &model, &error));
    SUCCEEDS(lyre_comm_create_session(world, model, &options, &session, &error));
    const lyre_port *in = lyre_model_input(model, 0);
    const lyre_port *out = lyre_model_output(model, 0);
    for (int64_t samples = 1; samples <= 7; samples += 6) {
        lyre_tensor input =
            shaped(make_own(world, LYRE_F32, samples * sample_elements(in)), in, samples);
        lyre_tensor output =
            shaped(make(world, LYRE_F32, samples * sample_elements(out), memory), out, samples);
        SUCCEEDS(lyre_comm_broadcast(world, &input, 0, &error));
        FAILS(lyre_comm_run(world, session, &input, &(lyre_tensor){0}, &error), "output '");
        SUCCEEDS(lyre_comm_run(world, session, &input, &output, &error));
        double *inputs = take_values(world, &input);
        double *outputs = take_values(world, &output);
        expect_outputs(model, inputs, outputs, samples);
        free(inputs);
        free(outputs);
    }
    lyre_session_free(session);
    lyre_model_free(model);
}

/* ---- The program ---------------------------------------------------------------------------- */

static void run_check(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {{"collectives", check_collectives},
                  {"pieces", check_pieces},
                  {"huge", check_huge},
                  {"huge-in-place", check_huge_in_place},
                  {"groups", check_groups},
                  {"messages", check_messages},
                  {"mistakes", check_mistakes},
                  {"leaving", check_leaving},
                  {"absence", check_absence},
                  {"breakage", check_breakage}};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (strcmp(name, checks[i].name) == 0) {
            checks[i].run();
            return;
        }
    }
    check_model(name);
}

static void print_log(void *context, lyre_log_level level, const char *message)
{
    (void)context;
    (void)level;
    fprintf(stderr, "%s\n", message);
}

static void print_layout(void)
{
    const lyre_comm_info *info = lyre_comm_describe(world);
    lyre_tensor own = {LYRE_I32, 1, {1}, .data = (void *)&info->device};
    lyre_tensor all = make(world, LYRE_I32, info->size, LYRE_MEMORY_HOST);
    SUCCEEDS(lyre_comm_all_gather(world, &own, &all, &error));
    if (info->rank == 0) {
        printf("%s, devices", info->backend);
        for (int rank = 0; rank < info->size; rank++)
            printf(" %d", ((int32_t *)all.data)[rank]);
        printf(", through %s\n", info->carrier ? info->carrier : *info->mpi ? "MPI" : "nothing");
    }
    lyre_comm_release(world, &all);
}

int main(int argc, char **argv)
{
    const char *seconds = getenv("LYRE_TEST_SECONDS");
    lyre_comm_options options = {sizeof options,
                                 .time_limit = seconds ? strtod(seconds, NULL) : 120};
    EXPECT(argc > 1);
    backend = argv[1];
    memory = strcmp(backend, "cpu") == 0 ? LYRE_MEMORY_HOST : LYRE_MEMORY_DEVICE;
    lyre_set_logger(print_log, NULL, LYRE_LOG_WARNING);
    SUCCEEDS(lyre_comm_create(&options, &world, &error));
    SUCCEEDS(lyre_comm_choose_device(world, backend, 0, &error));
    for (int i = 2; i < argc; i++)
        run_check(argv[i]);
    print_layout();
    lyre_comm_free(world);
    return 0;
}
