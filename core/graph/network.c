/* The files and weights that a network owns. */
#include "graph/network.h"

#include "base/error.h"
#include "base/memory.h"

#include <string.h>

enum {
    KEPT_FILES = 128
};

const file *network_open(job *job, network *network, const char *path, const confines *confines)
{
    path = job_string(job, path, strlen(path));
    void **slot = table_slot(job, &network->files_by_path, path);
    bool is_new = !*slot;
    if (is_new) {
        file *added = COPY_IN(job, job->arena, (&(file){.path = path, .descriptor = -1}), 1);
        *slot = APPEND(job, network->files, network->file_count) = added;
    }
    file *known = *slot;
    if (known->descriptor >= 0)
        return known;
    file before = *known;
    if (confines)
        confined_open(job, confines, known->path, known);
    else
        job_check(job, file_open(known, known->path, job->error));
    if (!is_new && !file_is_same(&before, known))
        network->changed_file = known;
    return known;
}

bool network_keep_open(network *network, const file *file)
{
    for (size_t i = 0; i < network->file_count && i < KEPT_FILES; i++)
        if (network->files[i] == file)
            return true;
    if (file_has_changed(file))
        network->changed_file = file;
    file_close((struct file *)file);
    return false;
}

const char *network_path(const network *network, size_t index)
{
    return index < network->file_count ? network->files[index]->path : NULL;
}

weight *network_add_weight(job *job, network *network, const lyre_tensor *tensor, const char *name)
{
    job_check_tensor_bytes(job, tensor->bytes, name);
    weight *added = NEW(job, weight, 1);
    added->tensor = *tensor;
    added->limits = &network->limits;
    job_check(job, limits_take(added->limits, &network->stock, tensor->bytes, &added->tensor.data,
                               job->error));
    added->next = network->weights;
    network->weights = added;
    network->info.weight_bytes += tensor->bytes;
    return added;
}

lyre_status network_check_files(const network *network, lyre_error *error)
{
    for (size_t i = 0; i < network->file_count; i++)
        if (network->files[i] == network->changed_file || file_has_changed(network->files[i]))
            return fail(error, LYRE_ERROR_IO,
                        "'%s' changed while it was being loaded; load it once it is complete",
                        network->files[i]->path);
    return LYRE_OK;
}

void network_free(network *network)
{
    for (weight *weight = network->weights; weight; weight = weight->next)
        block_free(weight->tensor.data, weight->tensor.bytes);
    for (size_t i = 0; i < network->file_count; i++)
        file_close(network->files[i]);
    arena_free(&network->arena);
}
