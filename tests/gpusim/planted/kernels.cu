/* Kernels that each make one mistake on request. All compute out[i] = 2 * in[i]. */
#include "planted/parameters.h"

constexpr int THREADS = 64;

#define KERNEL(name)                                      \
    extern "C" __global__ void __launch_bounds__(THREADS) \
        name(const __grid_constant__ planted_parameters p)

static __device__ __forceinline__ int global_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL(overrun)
{
    const int i = global_index();
    if (i < p.count + p.wrong)
        p.out[i] = 2 * p.in[min(i, p.count - 1)];
}

/* Each thread computes the element of the thread `flip` away. */
template <int flip, typename Barrier>
static __device__ void swap_through_shared(const planted_parameters &p, Barrier barrier)
{
    __shared__ float tile[THREADS];
    const int i = global_index();
    tile[threadIdx.x] = i < p.count ? p.in[i] : 0;
    barrier();
    if ((i ^ flip) < p.count)
        p.out[i ^ flip] = 2 * tile[threadIdx.x ^ flip];
}

KERNEL(missing_barrier)
{
    swap_through_shared<32>(p, [&] { p.wrong ? __syncwarp() : __syncthreads(); });
}

KERNEL(missing_warp_barrier)
{
    swap_through_shared<1>(p, [&] {
        if (!p.wrong)
            __syncwarp();
    });
}

KERNEL(reused_tile)
{
    __shared__ float tile[THREADS];
    const int i = global_index();
    float sum = 0;
    for (int pass = 0; pass < 2; pass++) {
        tile[threadIdx.x] = i < p.count ? p.in[i] : 0;
        __syncthreads();
        sum += tile[threadIdx.x ^ 32];
        if (!p.wrong)
            __syncthreads();
    }
    if ((i ^ 32) < p.count)
        p.out[i ^ 32] = sum;
}

static __device__ __noinline__ void put(float *to, float value)
{
    *to = value;
}

KERNEL(shared_overrun)
{
    __shared__ float tile[THREADS];
    const int i = global_index();
    put(tile + threadIdx.x + p.wrong, i < p.count ? p.in[i] : 0);
    __syncthreads();
    if (i < p.count)
        p.out[i] = 2 * tile[threadIdx.x];
}

KERNEL(uninitialized_shared)
{
    __shared__ float sums[THREADS];
    const int i = global_index();
    if (i >= p.count)
        return;
    if (!p.wrong)
        sums[threadIdx.x] = 0;
    atomicAdd(&sums[threadIdx.x], p.in[i]);
    p.out[i] = 2 * sums[threadIdx.x];
}

KERNEL(misaligned_load)
{
    const int i = global_index() * 4;
    if (i >= p.count)
        return;
    const float4 x = *reinterpret_cast<const float4 *>(p.in + i + (p.wrong && i == 0));
    *reinterpret_cast<float4 *>(p.out + i) = make_float4(2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w);
}

KERNEL(divergent_shuffle)
{
    const int i = global_index();
    const float x = i < p.count ? p.in[i] : 0;
    double partner = 0;
    if (!p.wrong || threadIdx.x % 2)
        partner = __shfl_xor_sync(~0U, double{x}, 5);
    __syncthreads();
    const float back = __shfl_sync(~0U, static_cast<float>(partner), threadIdx.x ^ 5);
    const float next = __shfl_down_sync(~0U, back, 1);
    const float mine = __shfl_up_sync(~0U, next, 1);
    if (i < p.count)
        p.out[i] = __half2float(__float2half(x)) + (threadIdx.x % 32 ? mine : back);
}

KERNEL(early_store)
{
    const int i = global_index();
#if __CUDA_ARCH__ >= 900
    if (!p.wrong)
        cudaGridDependencySynchronize();
#endif
    if (i < p.count)
        p.out[i] = 2 * __ldg(p.in + i);
}
