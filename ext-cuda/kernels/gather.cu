/* Gathering. An index out of range is reported, and its element left unwritten. */
#include "kernels/common.cuh"

template <typename T> DEVICE void move_unit(const gather_params &p, int64_t to, int64_t from)
{
    ((T *)p.output.data)[to] = ((const T *)p.data.data)[from];
}

DEVICE bool find_source(const gather_params &p, int64_t number, int64_t &offset)
{
    offset = offset_of(p.shape, p.data.strides, number);
    for (int i = 0; i < p.count; i++) {
        const array &indices = p.indices[i];
        int64_t at = offset_of(p.shape, indices.strides, number);
        int64_t index = indices.dtype == LYRE_I64 ? ((const int64_t *)indices.data)[at]
                                                  : ((const int32_t *)indices.data)[at];
        if (index < -p.lengths[i] || index >= p.lengths[i]) {
            atomicExch((unsigned long long *)&p.report->found, (unsigned long long)index);
            atomicExch((unsigned long long *)&p.report->length, (unsigned long long)p.lengths[i]);
            return false;
        }
        offset += (index < 0 ? index + p.lengths[i] : index) * p.strides[i];
    }
    return true;
}

DEVICE void run_gather(const gather_params &p)
{
    FOR_GRID (number, p.shape.count) {
        int64_t to = offset_of(p.shape, p.output.strides, number);
        int64_t from = 0;
        if (!find_source(p, number, from))
            continue;
        if (p.unit == 16)
            move_unit<pack<uint32_t, 4>>(p, to, from);
        else if (p.unit == 8)
            move_unit<uint64_t>(p, to, from);
        else if (p.unit == 4)
            move_unit<uint32_t>(p, to, from);
        else if (p.unit == 2)
            move_unit<uint16_t>(p, to, from);
        else
            move_unit<uint8_t>(p, to, from);
    }
}

KERNEL(gather, gather_params, BLOCK_THREADS, run_gather)
