/* The files and weights that a network owns. */
#include "graph/network.h"

#include "base/memory.h"

#include <string.h>

struct open_file {
    struct open_file *next;
    file file;
};

const file *network_open(job *job, network *network, const char *path)
{
    struct open_file **link = &network->files;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->file.path, path) == 0)
            return &(*link)->file;

    struct open_file *open = NEW(job, struct open_file, 1);
    job_check(job, file_open(&open->file, job_string(job, path, strlen(path)), job->error));
    *link = open;
    return &open->file;
}

const char *network_path(const network *network, size_t index)
{
    const struct open_file *open = network->files;
    for (; open && index; index--)
        open = open->next;
    return open ? open->file.path : NULL;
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

void network_free(network *network)
{
    for (weight *weight = network->weights; weight; weight = weight->next)
        block_free(weight->tensor.data, weight->tensor.bytes);
    for (struct open_file *open = network->files; open; open = open->next)
        file_close(&open->file);
    arena_free(&network->arena);
}
