/* Stands in for libcuda.so.1, as far as a probe goes. */
#include "settings.h"

enum {
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    ATTRIBUTE_CAPABILITY_MAJOR = 75
};

static const size_t memory = (size_t)16 << 30;
static int visible;

/* As driver 580 does: the list ends at its first bad entry, and a repeated one is an error. */
static int apply_mask(const char *mask, int gpus)
{
    unsigned seen = 0;
    visible = mask ? 0 : gpus;
    while (mask) {
        char *end;
        long index = strtol(mask, &end, 10);
        if (end == mask || index < 0 || index >= gpus)
            break;
        if (seen & 1U << index)
            return INVALID_DEVICE;
        seen |= 1U << index;
        visible++;
        mask = *end == ',' ? end + 1 : NULL;
    }
    return visible ? 0 : NO_DEVICE;
}

int cuInit(unsigned flags)
{
    (void)flags;
    misbehave_if_told();
    return setting("status") ? setting("status")
                             : apply_mask(getenv("CUDA_VISIBLE_DEVICES"), setting("gpus"));
}

int cuDriverGetVersion(int *version)
{
    *version = setting("version");
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = visible;
    return 0;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, size, "Stand-in GPU %d", device);
    return 0;
}

int cuDeviceGetPCIBusId(char *id, int size, int device)
{
    snprintf(id, size, "0000:%02X:00.0", device + 1);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    (void)device;
    *bytes = memory;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)device;
    int capability = setting("capability");
    *value = attribute == ATTRIBUTE_CAPABILITY_MAJOR ? capability / 10 : capability % 10;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    (void)device;
    *context = &visible;
    return 0;
}

int cuCtxPushCurrent_v2(void *context)
{
    return context != &visible;
}

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    *available = memory - ((size_t)setting("taken_mib") << 20);
    *total = memory;
    return 0;
}
