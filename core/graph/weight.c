/* Dropping weights, and reading them again. */
#include "graph/weight.h"

#include "base/error.h"
#include "base/hash.h"

lyre_status weight_restore(weight *weight, stock *stock, lyre_error *error)
{
    if (weight->tensor.data)
        return LYRE_OK;
    size_t bytes = weight->tensor.bytes;
    void *data;
    TRY(limits_take(weight->limits, stock, bytes, &data, error));

    lyre_status status = file_read(weight->file, weight->offset, data, bytes, error);
    if (!status && hash_bytes(0, data, bytes) != weight->checksum)
        status = fail(error, LYRE_ERROR_IO,
                      "'%s' has been overwritten since it was loaded, and these shapes or options "
                      "need its weights; load it again",
                      weight->file->path);
    if (status)
        limits_give(weight->limits, stock, data, bytes);
    else
        weight->tensor.data = data;
    return status;
}

bool weight_supersede(weight *weight)
{
    if (!weight->file || weight->superseded)
        return false;
    weight->checksum = hash_bytes(0, weight->tensor.data, weight->tensor.bytes);
    return weight->superseded = true;
}

void weight_trim(weight *weight, stock *stock)
{
    lyre_tensor *tensor = &weight->tensor;
    if (!weight->superseded || weight->pins || !tensor->data)
        return;
    limits_give(weight->limits, stock, tensor->data, tensor->bytes);
    tensor->data = NULL;
}
