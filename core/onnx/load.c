/* Getting a model's bytes to the parser. */
#include "base/error.h"
#include "base/memory.h"
#include "format/skeleton.h"
#include "onnx/fields.h"
#include "onnx/model.h"
#include "onnx/onnx.h"

#include <string.h>

typedef struct loading {
    onnx_source source;
    const char *path; /* NULL if the bytes are the caller's */
    const void *bytes;
    size_t size;
    void *image;
} loading;

static bool starts_with(const loading *loading, const char *start)
{
    return loading->size >= strlen(start) && memcmp(loading->bytes, start, strlen(start)) == 0;
}

/* Names what people most often have in place of a model. */
static void refuse_other_formats(const loading *loading)
{
    static const struct {
        const char *start, *what;
    } formats[] = {
        {"version https://git-lfs", "a Git LFS pointer; fetch the model with 'git lfs pull'"},
        {"<!DOCTYPE", "a web page; download the raw file instead"},
        {"<!doctype", "a web page; download the raw file instead"},
        {"<html", "a web page; download the raw file instead"},
        {"PK\3\4", "a zip archive; unpack it, or if it is a checkpoint, export that to ONNX"},
        {"\x1f\x8b", "a gzip archive; unpack it"},
        {"\x89HDF", "an HDF5 file; export the model to ONNX"},
        {"GGUF", "a GGUF file; export the model to ONNX"},
        {"\x89PNG", "a PNG image"},
        {"\xff\xd8\xff", "a JPEG image"},
        {"\x93NUMPY", "a NumPy array"},
    };
    job *job = loading->source.job;
    if (loading->size == 0)
        job_fail(job, LYRE_ERROR_FORMAT, "expected an ONNX model, found 0 bytes");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (starts_with(loading, formats[i].start))
            job_fail(job, LYRE_ERROR_FORMAT, "expected an ONNX model, found %s", formats[i].what);
}

static void read_image(loading *loading)
{
    static const int bulk[] = {MODEL_GRAPH, GRAPH_INITIALIZER, TENSOR_RAW_DATA, 0};
    onnx_source *source = &loading->source;
    job *job = source->job;
    source->file = network_open(job, source->network, loading->path);
    if (!source->data_folder)
        source->data_folder = path_folder(job, loading->path);
    loading->size = source->file->size;
    loading->bytes = loading->image = block_allocate_sparse(loading->size);
    if (!loading->image)
        job_fail_memory(job, loading->size);
    job_check(job, skeleton_read(source->file, bulk, loading->image, job->error));
}

static void load(void *context)
{
    loading *loading = context;
    if (loading->path)
        read_image(loading);
    refuse_other_formats(loading);
    onnx_parse(&loading->source, pb_open(loading->source.job, loading->bytes, loading->size));
}

lyre_status onnx_load_file(network *network, const char *path, const char *data_folder,
                           lyre_error *error)
{
    job job = {.arena = &network->arena, .error = error};
    loading loading = {.source = {.job = &job, .network = network, .data_folder = data_folder},
                       .path = path};
    lyre_status status = job_run(&job, load, &loading);
    block_free(loading.image, loading.size);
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
