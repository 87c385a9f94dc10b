/* Classifies a PNG image with a model whose input is floats, as batch, channels, height, width.
 *
 *   classify MODEL IMAGE.png */
#include <lyre/lyre.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

/* ImageNet's, which most models of colour images expect. Grey stays in 0..1. */
static const float colour_mean[3] = {0.485F, 0.456F, 0.406F};
static const float colour_deviation[3] = {0.229F, 0.224F, 0.225F};

static void give_up(const char *message)
{
    fprintf(stderr, "classify: %s\n", message);
    exit(EXIT_FAILURE);
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        give_up("out of memory");
    return memory;
}

/* Fills `tensor` from the file, stretching it by taking the nearest pixels. */
static void read_image(const char *path, const lyre_tensor *tensor)
{
    size_t channels = tensor->shape[1];
    size_t height = tensor->shape[2];
    size_t width = tensor->shape[3];

    png_image image = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_file(&image, path))
        give_up(image.message);
    image.format = channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
    unsigned char *pixels = allocate(channels * image.height * image.width);
    if (!png_image_finish_read(&image, NULL, pixels, 0, NULL))
        give_up(image.message);

    float *next = tensor->data;
    for (size_t c = 0; c < channels; c++) {
        for (size_t y = 0; y < height; y++) {
            for (size_t x = 0; x < width; x++) {
                size_t pixel = y * image.height / height * image.width + x * image.width / width;
                float level = pixels[pixel * channels + c] / 255.0F;
                *next++ = channels == 3 ? (level - colour_mean[c]) / colour_deviation[c] : level;
            }
        }
    }
    free(pixels);
}

/* A port has -1 for each size that the model leaves open. Only the batch may be such a one here. */
static lyre_tensor allocate_image(const lyre_port *port)
{
    if (!port || port->rank != 4 || (port->shape[1] != 1 && port->shape[1] != 3) ||
        port->shape[2] < 1 || port->shape[3] < 1)
        give_up("the model does not take images of a fixed size");
    lyre_tensor image = {
        .dtype = LYRE_F32, .rank = 4, .shape = {1, port->shape[1], port->shape[2], port->shape[3]}};
    image.data = allocate(lyre_tensor_bytes(&image));
    return image;
}

static void print_best(const lyre_tensor *output)
{
    int64_t classes = lyre_tensor_elements(output);
    if (output->dtype != LYRE_F32 || classes < 1)
        give_up("the model does not give scores");
    const float *scores = output->data;
    int64_t best = 0;
    for (int64_t i = 1; i < classes; i++)
        if (scores[i] > scores[best])
            best = i;
    printf("class %lld, score %.4f\n", (long long)best, scores[best]);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        give_up("expected MODEL IMAGE.png");

    lyre_error error;
    lyre_model *model = NULL;
    lyre_session *session = NULL;
    if (lyre_model_load(argv[1], &model, &error) ||
        lyre_session_create(model, NULL, &session, &error))
        give_up(error.message);

    const lyre_port *input = lyre_model_input(model, 0);
    lyre_tensor image = allocate_image(input);
    read_image(argv[2], &image);

    lyre_tensor scores = {0}; /* its data is the session's, until the next run */
    if (lyre_session_set_input(session, input->name, &image, &error) ||
        lyre_session_run(session, &error) ||
        lyre_session_get_output(session, lyre_model_output(model, 0)->name, &scores, &error))
        give_up(error.message);
    print_best(&scores);

    lyre_session_free(session);
    lyre_model_free(model);
    free(image.data);
    return EXIT_SUCCESS;
}
