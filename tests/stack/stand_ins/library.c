/* Stands in for any library that is asked only for its version: cuBLASLt, NCCL, NVRTC, the CUDA
 * runtime, NVML and each part of cuDNN. */
#include "settings.h"

static int own_version(void)
{
    misbehave_if_told();
    return setting("version");
}

int part_version(void)
{
    return own_version();
}

size_t cublasLtGetVersion(void)
{
    return own_version();
}

int ncclGetVersion(int *version)
{
    *version = own_version();
    return 0;
}

int cudaRuntimeGetVersion(int *version)
{
    *version = own_version();
    return 0;
}

int nvrtcVersion(int *major, int *minor)
{
    *major = own_version() / 1000;
    *minor = own_version() % 1000 / 10;
    return 0;
}
