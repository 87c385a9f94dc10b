/* Dropping weights, and reading them again. */
#include "graph/weight.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"

lyre_status weight_restore(weight *weight, lyre_error *error)
{
    if (weight->tensor.data)
        return LYRE_OK;
    size_t bytes = weight->tensor.bytes;
    void *data = block_allocate(bytes);
    if (!data)
        return fail_memory(error, bytes);

    lyre_status status = file_read(weight->file, weight->offset, data, bytes, error);
    if (!status && hash_bytes(0, data, bytes) != weight->checksum)
        status = fail(error, LYRE_ERROR_IO,
                      "'%s' has been overwritten since it was loaded, and these shapes or options "
                      "need its weights; load it again",
                      weight->file->path);
    if (status)
        block_free(data, bytes);
    else
        weight->tensor.data = data;
    return status;
}

void weight_trim(weight *weight)
{
    lyre_tensor *tensor = &weight->tensor;
    if (!weight->superseded || weight->pins || !weight->file || !tensor->data)
        return;
    weight->checksum = hash_bytes(0, tensor->data, tensor->bytes);
    block_free(tensor->data, tensor->bytes);
    tensor->data = NULL;
}
