/* Element types, and single elements of any of them. */
#include "base/dtype.h"

#include "base/half.h"

static const struct {
    const char *name;
    int size;
    int64_t lowest;
    uint64_t highest;
} types[] = {
    [LYRE_F16] = {"float16", 2, 0, 0},
    [LYRE_BF16] = {"bfloat16", 2, 0, 0},
    [LYRE_F32] = {"float32", 4, 0, 0},
    [LYRE_F64] = {"float64", 8, 0, 0},
    [LYRE_BOOL] = {"bool", 1, 0, 1},
    [LYRE_I8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [LYRE_I16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [LYRE_I32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [LYRE_I64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [LYRE_U8] = {"uint8", 1, 0, UINT8_MAX},
    [LYRE_U16] = {"uint16", 2, 0, UINT16_MAX},
    [LYRE_U32] = {"uint32", 4, 0, UINT32_MAX},
    [LYRE_U64] = {"uint64", 8, 0, UINT64_MAX},
};

int64_t dtype_size(lyre_dtype dtype)
{
    return (size_t)dtype < COUNT_OF(types) ? types[dtype].size : 0;
}

const char *lyre_dtype_name(lyre_dtype dtype)
{
    return dtype_size(dtype) ? types[dtype].name : "unknown";
}

lyre_scalar scalar_load(lyre_dtype dtype, const void *array, int64_t index)
{
    switch (dtype) {
    case LYRE_F16:
        return (lyre_scalar){.real = f16_to_float(((const uint16_t *)array)[index])};
    case LYRE_BF16:
        return (lyre_scalar){.real = bf16_to_float(((const uint16_t *)array)[index])};
    case LYRE_F32:
        return (lyre_scalar){.real = ((const float *)array)[index]};
    case LYRE_F64:
        return (lyre_scalar){.real = ((const double *)array)[index]};
    case LYRE_BOOL:
        return (lyre_scalar){.integer = ((const uint8_t *)array)[index] != 0};
    case LYRE_I8:
        return (lyre_scalar){.integer = (int64_t)((const int8_t *)array)[index]};
    case LYRE_U8:
        return (lyre_scalar){.integer = ((const uint8_t *)array)[index]};
    case LYRE_I16:
        return (lyre_scalar){.integer = ((const int16_t *)array)[index]};
    case LYRE_U16:
        return (lyre_scalar){.integer = ((const uint16_t *)array)[index]};
    case LYRE_I32:
        return (lyre_scalar){.integer = ((const int32_t *)array)[index]};
    case LYRE_U32:
        return (lyre_scalar){.integer = ((const uint32_t *)array)[index]};
    default:
        return (lyre_scalar){.integer = ((const int64_t *)array)[index]};
    }
}

void scalar_store(lyre_dtype dtype, void *array, int64_t index, lyre_scalar value)
{
    switch (dtype) {
    case LYRE_F16:
        ((uint16_t *)array)[index] = f16_from_float((float)value.real);
        break;
    case LYRE_BF16:
        ((uint16_t *)array)[index] = bf16_from_float((float)value.real);
        break;
    case LYRE_F32:
        ((float *)array)[index] = (float)value.real;
        break;
    case LYRE_F64:
        ((double *)array)[index] = value.real;
        break;
    case LYRE_BOOL:
        ((uint8_t *)array)[index] = value.integer != 0;
        break;
    case LYRE_I8:
    case LYRE_U8:
        ((uint8_t *)array)[index] = (uint8_t)value.integer;
        break;
    case LYRE_I16:
    case LYRE_U16:
        ((uint16_t *)array)[index] = (uint16_t)value.integer;
        break;
    case LYRE_I32:
    case LYRE_U32:
        ((uint32_t *)array)[index] = (uint32_t)value.integer;
        break;
    default:
        ((int64_t *)array)[index] = value.integer;
    }
}

lyre_scalar scalar_narrow(lyre_dtype dtype, lyre_scalar value)
{
    lyre_scalar cell = {0};
    scalar_store(dtype, &cell, 0, value);
    return scalar_load(dtype, &cell, 0);
}

static int64_t saturate(lyre_dtype dtype, double value)
{
    if (isnan(value))
        return 0;
    if (value <= (double)types[dtype].lowest)
        return types[dtype].lowest;
    if (value >= (double)types[dtype].highest)
        return (int64_t)types[dtype].highest;
    return value < 0 ? (int64_t)value : (int64_t)(uint64_t)value;
}

lyre_scalar scalar_cast(lyre_dtype from, lyre_dtype to, lyre_scalar value)
{
    if (dtype_is_float(from) && !dtype_is_float(to))
        value.integer = to == LYRE_BOOL ? value.real != 0 : saturate(to, value.real);
    else if (!dtype_is_float(from) && dtype_is_float(to))
        value.real = from == LYRE_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
    return scalar_narrow(to, value);
}
