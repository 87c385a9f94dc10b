/* Getting a model's bytes to the parser. */
#include "base/error.h"
#include "format/foreign.h"
#include "format/skeleton.h"
#include "onnx/fields.h"
#include "onnx/model.h"
#include "onnx/onnx.h"

typedef struct loading {
    onnx_source source;
    const char *path; /* NULL if the bytes are the caller's */
    const void *bytes;
    size_t size;
    skeleton skeleton;
} loading;

static void read_image(loading *loading)
{
    static const int bulk[] = {MODEL_GRAPH, GRAPH_INITIALIZER, TENSOR_RAW_DATA, 0};
    onnx_source *source = &loading->source;
    job *job = source->job;
    source->file = network_open(job, source->network, loading->path, NULL);
    refuse_foreign_file(job, source->file);
    skeleton_read(job, source->file, bulk, &loading->skeleton);
    loading->bytes = loading->skeleton.image;
    loading->size = source->file->size;
}

static void find_data_folder(onnx_source *source, const char *path)
{
    if (source->data_folder) {
        source->confines = confines_of(source->job, source->data_folder, NULL);
    } else if (path) {
        source->data_folder = path_folder(source->job, path);
        source->confines = confines_of(source->job, source->data_folder, path);
    }
}

static void load(void *context)
{
    loading *loading = context;
    if (loading->path)
        read_image(loading);
    else
        refuse_foreign_bytes(loading->source.job, loading->bytes, loading->size);
    find_data_folder(&loading->source, loading->path);
    onnx_parse(&loading->source, pb_open(loading->source.job, loading->bytes, loading->size));
}

lyre_status onnx_load_file(network *network, const char *path, const char *data_folder,
                           lyre_error *error)
{
    job job = {.arena = &network->arena, .error = error};
    loading loading = {.source = {.job = &job, .network = network, .data_folder = data_folder},
                       .path = path};
    lyre_status status = job_run(&job, load, &loading);
    skeleton_free(&loading.skeleton);
    if (status && loading.source.file)
        error_prepend(error, "'%s': ", path);
    return status;
}

lyre_status onnx_load_memory(network *network, const void *bytes, size_t size,
                             const char *data_folder, lyre_error *error)
{
    job job = {.arena = &network->arena, .error = error};
    loading loading = {.source = {.job = &job, .network = network, .data_folder = data_folder},
                       .bytes = bytes,
                       .size = size};
    return job_run(&job, load, &loading);
}
