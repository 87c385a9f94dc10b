/* The pairing table, as arrays. Each inclusion keeps one kind of row. */
#include "stack/pairing.h"

#define V LYRE_VERSION_NUMBER
#define PROBLEM LYRE_SEVERITY_PROBLEM
#define WARNING LYRE_SEVERITY_WARNING
#define KEEP(...) {__VA_ARGS__},
#define SKIP(...)

#define CUDA KEEP
#define GPU SKIP
#define CUDNN SKIP
#define NCCL SKIP
#define FAULT SKIP
static const cuda_row cuda_rows[] = {
#include "stack/pairing.def"
};

#undef CUDA
#undef GPU
#define CUDA SKIP
#define GPU KEEP
static const gpu_row gpu_rows[] = {
#include "stack/pairing.def"
};

#undef GPU
#undef CUDNN
#define GPU SKIP
#define CUDNN KEEP
static const cudnn_row cudnn_rows[] = {
#include "stack/pairing.def"
};

#undef CUDNN
#undef FAULT
#define CUDNN SKIP
#define FAULT KEEP
const fault_row pairing_faults[] = {
#include "stack/pairing.def"
    {0}};

#undef FAULT
#undef NCCL
#define FAULT SKIP
#define NCCL(version) const int pairing_oldest_nccl = version;
#include "stack/pairing.def"

const cuda_row *pairing_cuda(int major)
{
    const cuda_row *row = &cuda_rows[COUNT_OF(cuda_rows) - 1];
    while (row > cuda_rows && row->major > major)
        row--;
    return row;
}

const gpu_row *pairing_gpu(int capability)
{
    const gpu_row *row = &gpu_rows[COUNT_OF(gpu_rows) - 1];
    while (row > gpu_rows && row->capability > capability)
        row--;
    return row;
}

const cudnn_row *pairing_cudnn(int version)
{
    const cudnn_row *row = &cudnn_rows[COUNT_OF(cudnn_rows) - 1];
    while (row > cudnn_rows && row->first > version)
        row--;
    return row;
}

const cudnn_row *pairing_cudnn_for(int capability)
{
    const cudnn_row *row = &cudnn_rows[COUNT_OF(cudnn_rows) - 1];
    while (row > cudnn_rows && row[-1].supported && row->lowest_capability > capability)
        row--;
    return row;
}
