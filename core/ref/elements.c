/* Reference kernels that make each element from single elements. */
#include "base/error.h"
#include "base/half.h"
#include "ref/kernels.h"

#include <inttypes.h>

/* Whole weights are copied and narrowed through here, so those two cases skip the interpreter. */
static bool copy_line(const lyre_node *node, const line *from, const line *to)
{
    if (node->program.length != 1 || node->input_count != 1 || from->stride != 1 || to->stride != 1)
        return false;
    int64_t size = dtype_size(from->dtype);
    const void *source = (const char *)from->data + from->start * size;
    if (from->dtype == to->dtype) {
        memmove((char *)to->data + to->start * size, source, to->length * size);
        return true;
    }
    for (int64_t i = 0; from->dtype == LYRE_F32 && i < to->length; i++) {
        float value = (float)saturate_half(to->dtype, ((const float *)source)[i]);
        ((uint16_t *)to->data)[to->start + i] =
            to->dtype == LYRE_F16 ? f16_from_float(value) : bf16_from_float(value);
    }
    return from->dtype == LYRE_F32;
}

lyre_status ref_map(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    int64_t lines = line_count(launch->node->outputs);
    for (int64_t index = 0; index < lines; index++) {
        writer writer;
        writer_open(&writer, launch, index);
        if (copy_line(launch->node, writer.inputs, &writer.output))
            continue;
        for (int64_t i = 0; i < writer.output.length; i++)
            writer_put(&writer, i, (lyre_scalar){0});
    }
    return LYRE_OK;
}

lyre_status ref_gather(const lyre_launch *launch, lyre_error *error)
{
    const lyre_node *node = launch->node;
    const view *data = node->inputs;
    const view *output = node->outputs;
    int outer = output->rank;
    int64_t count = view_elements(output);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = view_position(data, outer, i);
        for (int input = 1; input < node->input_count; input++) {
            const view *indices = &node->inputs[input];
            int64_t length = data->shape[outer + input - 1];
            int64_t index =
                scalar_load(indices->dtype, launch->inputs[input], view_position(indices, outer, i))
                    .integer;
            if (index < -length || index >= length)
                return fail(error, LYRE_ERROR_INPUT,
                            "expected an index from %" PRId64 " to %" PRId64 ", found %" PRId64,
                            -length, length - 1, index);
            position += (index < 0 ? index + length : index) * data->strides[outer + input - 1];
        }
        scalar_store(data->dtype, launch->outputs[0], view_position(output, outer, i),
                     scalar_load(data->dtype, launch->inputs[0], position));
    }
    return LYRE_OK;
}
