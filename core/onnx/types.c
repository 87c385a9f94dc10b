/* ONNX's descriptions of types and shapes. */
#include "onnx/fields.h"
#include "onnx/model.h"

#include <inttypes.h>

lyre_dtype onnx_dtype(job *job, int64_t code, const char *owner)
{
    static const char *const others[] = {[8] = "string",
                                         [14] = "complex64",
                                         [15] = "complex128",
                                         [17] = "float8e4m3fn",
                                         [18] = "float8e4m3fnuz",
                                         [19] = "float8e5m2",
                                         [20] = "float8e5m2fnuz",
                                         [21] = "uint4",
                                         [22] = "int4",
                                         [23] = "float4e2m1",
                                         [24] = "float8e8m0",
                                         [25] = "uint2",
                                         [26] = "int2"};
    bool listed = (uint64_t)code < COUNT_OF(others);
    if (listed && others[code])
        job_fail(job, LYRE_ERROR_UNSUPPORTED, "'%s' has the type %s, which is not supported", owner,
                 others[code]);
    if (!listed || !dtype_size((lyre_dtype)code))
        job_fail(job, LYRE_ERROR_FORMAT, "expected an element type for '%s', found code %" PRId64,
                 owner, code);
    return (lyre_dtype)code;
}

static void parse_shape(pb_message shape, lyre_port *port)
{
    size_t rank = pb_count(shape, SHAPE_DIMENSION);
    if (rank > LYRE_MAX_RANK)
        job_fail(shape.job, LYRE_ERROR_LIMIT, "expected at most %d axes in '%s', found %zu",
                 LYRE_MAX_RANK, port->name, rank);
    port->rank = 0;
    for (pb_field field; pb_find(&shape, SHAPE_DIMENSION, &field); port->rank++) {
        pb_message dimension = pb_bytes(&field);
        const char *name = pb_string_at(dimension, DIMENSION_NAME);
        bool fixed = pb_count(dimension, DIMENSION_VALUE);
        port->shape[port->rank] = fixed ? max64(pb_integer_at(dimension, DIMENSION_VALUE), -1) : -1;
        port->dim_names[port->rank] = *name && !fixed ? name : NULL;
    }
}

void onnx_parse_port(pb_message message, lyre_port *port)
{
    *port = (lyre_port){.name = pb_string_at(message, VALUE_NAME), .rank = -1};
    pb_message type = pb_bytes_at(message, VALUE_TYPE);
    if (pb_size(&type) && !pb_count(type, TYPE_TENSOR))
        job_fail(message.job, LYRE_ERROR_UNSUPPORTED,
                 "'%s' is a sequence, map, optional or sparse tensor, which is not supported",
                 port->name);
    pb_message tensor = pb_bytes_at(type, TYPE_TENSOR);
    int64_t code = pb_integer_at(tensor, TENSOR_TYPE_ELEMENT);
    if (code)
        port->dtype = onnx_dtype(message.job, code, port->name);
    if (pb_count(tensor, TENSOR_TYPE_SHAPE))
        parse_shape(pb_bytes_at(tensor, TENSOR_TYPE_SHAPE), port);
}
