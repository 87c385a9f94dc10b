/* Serves requests on several threads. They share one model, with its weights and its compiled plan,
 * and each has a session of its own.
 *
 *   server tools/demo/lenet5.onnx < IMAGES
 *
 * A request is 28x28 floats on standard input. Its answer is a line with its number and its class,
 * and answers come as they are ready. */
#include <lyre/lyre.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORKERS = 4,
    QUEUE_ROOM = 16,
    SIDE = 28,
    CLASSES = 10
};

typedef struct request {
    long number;
    float pixels[SIDE * SIDE];
} request;

/* ---- A queue that makes its writer wait when it is full ----------------------------------- */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request ring[QUEUE_ROOM];
    size_t added, taken;
    bool closed;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void queue_add(const request *next)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.added - queue.taken == QUEUE_ROOM)
        pthread_cond_wait(&queue.changed, &queue.lock);
    queue.ring[queue.added++ % QUEUE_ROOM] = *next;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

/* False once the queue is closed and empty. */
static bool queue_take(request *next)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.added == queue.taken && !queue.closed)
        pthread_cond_wait(&queue.changed, &queue.lock);
    bool found = queue.added > queue.taken;
    if (found)
        *next = queue.ring[queue.taken++ % QUEUE_ROOM];
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return found;
}

static void queue_close(void)
{
    pthread_mutex_lock(&queue.lock);
    queue.closed = true;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

/* ---- Workers ------------------------------------------------------------------------------ */

typedef struct worker {
    pthread_t thread;
    lyre_session *session;
    request current;
    float scores[CLASSES];
} worker;

/* Binds the worker's buffers once and compiles ahead, so that a request is only a run. */
static bool prepare(worker *self, lyre_model *model, lyre_error *error)
{
    lyre_session_options options = {.size = sizeof options, .threads = 1};
    lyre_tensor image = {
        .dtype = LYRE_F32, .rank = 4, .shape = {1, 1, SIDE, SIDE}, .data = self->current.pixels};
    lyre_tensor scores = {
        .dtype = LYRE_F32, .rank = 2, .shape = {1, CLASSES}, .data = self->scores};
    return !lyre_session_create(model, &options, &self->session, error) &&
           !lyre_session_set_input(self->session, "image", &image, error) &&
           !lyre_session_set_output(self->session, "probabilities", &scores, error) &&
           !lyre_session_prepare(self->session, error);
}

static int best_class(const float *scores)
{
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (scores[i] > scores[best])
            best = i;
    return best;
}

static void *serve(void *argument)
{
    worker *self = argument;
    while (queue_take(&self->current)) {
        lyre_error error;
        if (lyre_session_run(self->session, &error)) /* the session stays usable */
            printf("%ld failed: %s\n", self->current.number, error.message);
        else
            printf("%ld %d\n", self->current.number, best_class(self->scores));
        fflush(stdout);
    }
    return NULL;
}

static void give_up(const char *message)
{
    fprintf(stderr, "server: %s\n", message);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        give_up("expected MODEL");

    lyre_error error;
    lyre_model *model;
    if (lyre_model_load(argv[1], &model, &error))
        give_up(error.message);
    static worker workers[WORKERS];
    for (worker *each = workers; each < workers + WORKERS; each++) {
        if (!prepare(each, model, &error))
            give_up(error.message);
        if (pthread_create(&each->thread, NULL, serve, each))
            give_up("cannot start a thread");
    }
    lyre_model_free(model); /* the sessions keep it alive */

    for (request next = {0}; fread(next.pixels, sizeof next.pixels, 1, stdin); next.number++)
        queue_add(&next);
    queue_close();

    for (worker *each = workers; each < workers + WORKERS; each++) {
        pthread_join(each->thread, NULL);
        lyre_session_free(each->session);
    }
    return EXIT_SUCCESS;
}
