/* What all kernels share: indexing, and loads and stores of any floating-point type. The type is a
 * parameter, not a template's: the branch is uniform, and costs nothing beside the memory access.
 */
#ifndef LYRE_CUDA_COMMON_CUH
#define LYRE_CUDA_COMMON_CUH

#include "kernels/params.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define EACH(i, count) \
    UNROLL             \
    for (int i = 0; i < (count); i++)

/* A kernel may be started while the one before it still runs; see kernel_launch. */
DEVICE void await_inputs()
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
}

#define KERNEL(name, params, threads, body)                                                      \
    extern "C" __global__ void __launch_bounds__(threads) name(const __grid_constant__ params p) \
    {                                                                                            \
        await_inputs();                                                                          \
        body(p);                                                                                 \
    }

/* Every index below `count`, shared among the grid's threads. */
#define FOR_GRID(index, count)                                                              \
    for (int64_t index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; (index) < (count); \
         (index) += (int64_t)gridDim.x * blockDim.x)

/* Divides `index`, and returns the remainder. */
DEVICE int64_t split(int64_t &index, const divisor &by)
{
    int64_t whole = index;
    if ((whole | by.value) >> 31)
        index = whole / by.value;
    else
        index = (__umulhi((uint32_t)whole, by.magic) + (uint32_t)whole) >> by.shift;
    return whole - index * by.value;
}

struct place {
    int64_t at[LYRE_MAX_RANK];
};

DEVICE place locate(const extents &shape, int64_t index)
{
    place result = {};
    EACH (axis, LYRE_MAX_RANK) {
        result.at[axis] = index; /* past the rank, it is never read */
        if (axis + 1 < shape.rank)
            result.at[axis] = split(index, shape.lengths[axis]);
    }
    return result;
}

DEVICE int64_t offset_of(const place &where, const int64_t *strides, int rank, int first = 0)
{
    int64_t offset = 0;
    EACH (axis, LYRE_MAX_RANK) {
        if (axis >= first && axis < rank)
            offset += where.at[axis] * strides[axis];
    }
    return offset;
}

/* N elements that move as one access, of at most 16 bytes at a time. */
template <typename T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T at[N];
};

template <int N> using floats = pack<float, N>;

template <typename T, int N> DEVICE floats<N> load_as(const void *data, int64_t offset)
{
    const pack<T, N> stored = *(const pack<T, N> *)((const T *)data + offset);
    floats<N> result;
    EACH (i, N)
        result.at[i] = (float)stored.at[i];
    return result;
}

template <typename T, int N>
DEVICE void store_as(void *data, int64_t offset, const floats<N> &values)
{
    pack<T, N> stored;
    EACH (i, N)
        stored.at[i] = (T)values.at[i];
    *(pack<T, N> *)((T *)data + offset) = stored;
}

template <int N> DEVICE floats<N> load(const void *data, lyre_dtype dtype, int64_t offset)
{
    if (dtype == LYRE_F16)
        return load_as<__half, N>(data, offset);
    if (dtype == LYRE_F32)
        return load_as<float, N>(data, offset);
    return load_as<__nv_bfloat16, N>(data, offset);
}

template <int N>
DEVICE void store(void *data, lyre_dtype dtype, int64_t offset, const floats<N> &values)
{
    if (dtype == LYRE_F16)
        store_as<__half>(data, offset, values);
    else if (dtype == LYRE_F32)
        store_as<float>(data, offset, values);
    else
        store_as<__nv_bfloat16>(data, offset, values);
}

DEVICE float load_one(const void *data, lyre_dtype dtype, int64_t offset)
{
    return load<1>(data, dtype, offset).at[0];
}

template <int N> DEVICE floats<N> splat(float value)
{
    floats<N> result;
    EACH (i, N)
        result.at[i] = value;
    return result;
}

/* NaN if either is. */
template <typename T> DEVICE T least(T a, T b)
{
    return a < b || a != a ? a : b;
}

template <typename T> DEVICE T greatest(T a, T b)
{
    return a > b || a != a ? a : b;
}

/* Keeps a finite value finite in a 16-bit type, so that a mask's -3e38 does not become -inf. */
DEVICE float saturate(float value, lyre_dtype dtype)
{
    float largest = dtype == LYRE_F16 ? 65504.0F : 0x1.FEp127F;
    return fabsf(value) > largest && !isinf(value) ? copysignf(largest, value) : value;
}

#endif
