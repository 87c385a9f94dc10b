/* Binding the caller's tensors, and handing back results. */
#include "base/error.h"
#include "runtime/session.h"

#include <inttypes.h>
#include <string.h>

static lyre_status find_port(const lyre_port *ports, size_t count, const char *role,
                             const char *name, size_t *index, lyre_error *error)
{
    for (*index = 0; *index < count; ++*index)
        if (strcmp(ports[*index].name, name) == 0)
            return LYRE_OK;
    error_write(error, LYRE_ERROR_INPUT, "the model has no %s named '%s'; expected %s", role, name,
                count ? "" : "none");
    for (size_t i = 0; i < count; i++)
        error_append(error, "%s'%s'", i == 0 ? "" : i + 1 < count ? ", " : " or ", ports[i].name);
    return LYRE_ERROR_INPUT;
}

static lyre_status check_type(const lyre_port *port, const lyre_tensor *tensor, lyre_error *error)
{
    if (dtype_size(tensor->dtype) && (tensor->dtype == port->dtype || !port->dtype))
        return LYRE_OK;
    return fail(error, LYRE_ERROR_INPUT, "expected the type %s, found %s",
                lyre_dtype_name(port->dtype), lyre_dtype_name(tensor->dtype));
}

static lyre_status check_dimensions(const lyre_tensor *tensor, lyre_error *error)
{
    if (tensor->rank < 0 || tensor->rank > LYRE_MAX_RANK)
        return fail(error, LYRE_ERROR_INPUT, "expected 0 to %d axes, found %d", LYRE_MAX_RANK,
                    tensor->rank);
    if (lyre_tensor_elements(tensor) < 0)
        return fail(error, LYRE_ERROR_INPUT,
                    "expected no negative dimension and at most 2^40 elements, found the shape %s",
                    SHAPE_TEXT(tensor));
    return LYRE_OK;
}

/* The names of dynamic dimensions are not held to: exporters often give different axes one name. */
static lyre_status check_declared_shape(const lyre_port *port, const lyre_tensor *tensor,
                                        lyre_error *error)
{
    bool fits = port->rank < 0 || port->rank == tensor->rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == tensor->shape[axis];
    if (fits)
        return LYRE_OK;
    return fail(error, LYRE_ERROR_INPUT, "expected the shape %s, found %s",
                shape_format(port->rank, port->shape, port->dim_names).text, SHAPE_TEXT(tensor));
}

static lyre_status check_memory(const lyre_session *session, const lyre_tensor *tensor,
                                lyre_error *error)
{
    const device *device = session->target.device;
    int64_t alignment = tensor->memory == LYRE_MEMORY_HOST ? dtype_size(tensor->dtype) : 16;
    if ((uintptr_t)tensor->data % alignment)
        return fail(error, LYRE_ERROR_INPUT,
                    "expected data aligned to %" PRId64 " bytes, found it at %p", alignment,
                    tensor->data);
    if (tensor->memory == LYRE_MEMORY_HOST)
        return LYRE_OK;
    if (tensor->memory != device_memory(device))
        return fail(error, LYRE_ERROR_INPUT,
                    "expected host memory for the backend '%s', found another kind",
                    device->backend->name);
    if (tensor->device != device->index)
        return fail(error, LYRE_ERROR_INPUT, "expected memory on device %d, found it on device %d",
                    device->index, tensor->device);
    return LYRE_OK;
}

static lyre_status check_input(const lyre_session *session, const lyre_port *port,
                               const lyre_tensor *tensor, lyre_error *error)
{
    TRY(check_type(port, tensor, error));
    TRY(check_dimensions(tensor, error));
    TRY(check_declared_shape(port, tensor, error));
    if (tensor->bytes && tensor->bytes < (size_t)lyre_tensor_bytes(tensor))
        return fail(error, LYRE_ERROR_INPUT,
                    "expected %" PRId64 " bytes for the shape %s, found %zu",
                    lyre_tensor_bytes(tensor), SHAPE_TEXT(tensor), tensor->bytes);
    return check_memory(session, tensor, error);
}

static lyre_status check_output(const lyre_session *session, const lyre_port *port,
                                const lyre_tensor *tensor, lyre_error *error)
{
    TRY(check_type(port, tensor, error));
    TRY(check_dimensions(tensor, error));
    return check_memory(session, tensor, error);
}

lyre_status lyre_session_set_input(lyre_session *session, const char *name,
                                   const lyre_tensor *tensor, lyre_error *error)
{
    if (!session || !name || !tensor)
        return fail_null(error);
    const network *network = session->network;
    size_t index;
    TRY(find_port(network->inputs, network->input_count, "input", name, &index, error));
    lyre_status status = check_input(session, &network->inputs[index], tensor, error);
    if (status) {
        error_prepend(error, "input '%s': ", name);
        return status;
    }
    session->inputs[index] = *tensor;
    session->inputs[index].bytes = lyre_tensor_bytes(tensor);
    return LYRE_OK;
}

lyre_status lyre_session_set_output(lyre_session *session, const char *name,
                                    const lyre_tensor *tensor, lyre_error *error)
{
    if (!session || !name)
        return fail_null(error);
    const network *network = session->network;
    size_t index;
    TRY(find_port(network->outputs, network->output_count, "output", name, &index, error));
    lyre_tensor bound = {0};
    if (tensor && tensor->data) {
        lyre_status status = check_output(session, &network->outputs[index], tensor, error);
        if (status) {
            error_prepend(error, "output '%s': ", name);
            return status;
        }
        bound = *tensor;
        bound.bytes = tensor->bytes ? tensor->bytes : (size_t)lyre_tensor_bytes(tensor);
    }
    session->outputs[index].bound = bound;
    session->output_memory[index] = bound.memory;
    return LYRE_OK;
}

lyre_status lyre_session_get_output(lyre_session *session, const char *name, lyre_tensor *tensor,
                                    lyre_error *error)
{
    if (!session || !name || !tensor)
        return fail_null(error);
    const network *network = session->network;
    size_t index;
    TRY(find_port(network->outputs, network->output_count, "output", name, &index, error));
    if (session->state == SESSION_UNPREPARED)
        return fail(error, LYRE_ERROR_ARGUMENT,
                    "output '%s': expected a successful run or prepare first", name);
    if (session->queued)
        return fail(error, LYRE_ERROR_ARGUMENT,
                    "output '%s': the run is queued; call lyre_session_wait first", name);

    *tensor = session->plan->outputs[index];
    tensor->memory = session->plan->request.output_memory[index];
    tensor->device = tensor->memory == LYRE_MEMORY_DEVICE ? session->target.device->index : 0;
    if (session->state == SESSION_RAN)
        tensor->data = session->bases[BASE_PORTS + network->input_count + index];
    return LYRE_OK;
}
