/* Element types, and single elements of any of them. A lyre_scalar holds a floating-point element
 * in `real` and any other in `integer`, a uint64 by its bits. */
#ifndef LYRE_BASE_DTYPE_H
#define LYRE_BASE_DTYPE_H

#include "base/common.h"

#include <lyre/backend.h>

#include <math.h>

/* In bytes; 0 for a type that Lyre lacks. */
int64_t dtype_size(lyre_dtype dtype);

static inline bool dtype_is_half(lyre_dtype dtype)
{
    return dtype == LYRE_F16 || dtype == LYRE_BF16;
}

static inline bool dtype_is_float(lyre_dtype dtype)
{
    return dtype == LYRE_F32 || dtype == LYRE_F64 || dtype_is_half(dtype);
}

lyre_scalar scalar_load(lyre_dtype dtype, const void *array, int64_t index);

/* Rounds or wraps `value` to the type. */
void scalar_store(lyre_dtype dtype, void *array, int64_t index, lyre_scalar value);

/* What storing and loading again would give. */
lyre_scalar scalar_narrow(lyre_dtype dtype, lyre_scalar value);

/* Brings a finite value within the range of a 16-bit floating-point type, and leaves all else. */
static inline double saturate_half(lyre_dtype dtype, double value)
{
    double largest = dtype == LYRE_F16 ? 65504 : 0x1.FEp127;
    return dtype_is_half(dtype) && fabs(value) > largest && isfinite(value)
               ? copysign(largest, value)
               : value;
}

/* As lyre_tensor_convert does. */
lyre_scalar scalar_cast(lyre_dtype from, lyre_dtype to, lyre_scalar value);

static inline lyre_scalar scalar_of(lyre_dtype dtype, double value)
{
    return scalar_cast(LYRE_F64, dtype, (lyre_scalar){.real = value});
}

#endif
