/* Classifies a batch on all the ranks of an MPI job, each with a GPU or a share of the cores.
 *
 *   mpirun -n 2 ranks tools/demo/lenet5.onnx IMAGES
 *
 * IMAGES holds 28x28 floats for each image. Only rank 0 needs the two files. */
#include <lyre/dist.h>
#include <stdio.h>

enum {
    MOST_IMAGES = 256,
    SIDE = 28,
    CLASSES = 10
};

static float pixels[MOST_IMAGES][SIDE * SIDE];
static float scores[MOST_IMAGES][CLASSES];

static lyre_status read_images(const char *path, int64_t *count, lyre_error *error)
{
    FILE *file = fopen(path, "rb");
    if (file) {
        *count = (int64_t)fread(pixels, sizeof pixels[0], MOST_IMAGES, file);
        fclose(file);
    }
    if (*count > 0)
        return LYRE_OK;
    snprintf(error->message, sizeof error->message, "cannot read an image from %s", path);
    return LYRE_ERROR_IO;
}

static void print_classes(int64_t count)
{
    for (int64_t image = 0; image < count; image++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            if (scores[image][i] > scores[image][best])
                best = i;
        printf("%d\n", best);
    }
}

/* Each call of dist.h fails on all ranks or on none, so all take the same way through this. */
static bool classify(lyre_comm *comm, lyre_session *session, const char *path, lyre_error *error)
{
    bool leads = lyre_comm_describe(comm)->rank == 0;
    int64_t count = 0;
    lyre_status reading = leads ? read_images(path, &count, error) : LYRE_OK;
    if (lyre_comm_agree(comm, reading, error) ||
        lyre_comm_broadcast(comm, &(lyre_tensor){.dtype = LYRE_I64, .data = &count}, 0, error))
        return false;

    lyre_tensor in = {
        .dtype = LYRE_F32, .rank = 4, .shape = {count, 1, SIDE, SIDE}, .data = pixels};
    lyre_tensor out = {.dtype = LYRE_F32, .rank = 2, .shape = {count, CLASSES}, .data = scores};
    if (lyre_comm_broadcast(comm, &in, 0, error) || lyre_comm_run(comm, session, &in, &out, error))
        return false;
    if (leads)
        print_classes(count);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "ranks: expected MODEL IMAGES\n");
        return 1;
    }

    lyre_error error;
    lyre_comm *comm = NULL;
    lyre_model *model = NULL;
    lyre_session *session = NULL;
    if (lyre_comm_create(NULL, &comm, &error) ||
        lyre_comm_load_model(comm, argv[1], NULL, &model, &error) ||
        lyre_comm_create_session(comm, model, NULL, &session, &error) ||
        !classify(comm, session, argv[2], &error)) {
        fprintf(stderr, "ranks: %s\n", error.message);
        lyre_comm_abort(comm, 1); /* which also ends a rank that hangs */
    }

    lyre_session_free(session);
    lyre_model_free(model);
    lyre_comm_free(comm);
    return 0;
}
