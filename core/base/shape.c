/* Lists of dimensions. */
#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>

int64_t shape_elements(int rank, const int64_t *shape)
{
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        empty |= shape[axis] == 0;
        if (shape[axis] < 0 || __builtin_mul_overflow(product, max64(shape[axis], 1), &product) ||
            product > MAX_ELEMENTS)
            return -1;
    }
    return empty ? 0 : product;
}

bool shape_equal(int rank, const int64_t *a, const int64_t *b)
{
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return false;
    return true;
}

/* With `names`, a negative dimension is dynamic, and is shown by its name or as "?". */
shape_string shape_format(int rank, const int64_t *shape, const char *const *names)
{
    shape_string string = {"scalar"};
    size_t used = 0;
    for (int axis = 0; axis < rank; axis++) {
        char *end = string.text + used;
        size_t room = sizeof string.text - used;
        const char *separator = axis ? "x" : "";
        if (!names || shape[axis] >= 0)
            used += snprintf(end, room, "%s%" PRId64, separator, shape[axis]);
        else if (names[axis])
            used += snprintf(end, room, "%s<%.24s>", separator, names[axis]);
        else
            used += snprintf(end, room, "%s?", separator);
    }
    return string;
}
