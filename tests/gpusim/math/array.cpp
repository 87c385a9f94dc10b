/* Walks, converts and rounds strided arrays. */
#include "math/array.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace gpusim
{
namespace
{

uint32_t bits_of(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float float_of(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops the low bits, rounding to nearest, ties to even. */
uint32_t shorten(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

float from_f16(uint16_t half)
{
    const uint32_t magnitude = (half & 0x7fffU) << 13;
    const uint32_t bits =
        magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : bits_of(float_of(magnitude) * 0x1p112F);
    return float_of(bits | (half & 0x8000U) << 16);
}

uint16_t to_f16(float value)
{
    const float magnitude = std::fabs(value);
    uint32_t half = shorten(bits_of(magnitude) - (112U << 23), 13);
    if (magnitude < 0x1p-14F) /* the addition rounds to a subnormal's precision */
        half = bits_of(magnitude + 0.5F) - bits_of(0.5F);
    if (!(magnitude < 65520))
        half = std::isnan(value) ? 0x7fff : 0x7c00;
    return half | (bits_of(value) >> 16 & 0x8000);
}

float from_bf16(uint16_t half)
{
    return float_of(uint32_t{half} << 16);
}

uint16_t to_bf16(float value)
{
    return std::isnan(value) ? 0x7fff : shorten(bits_of(value), 16);
}

/* The axes from the largest stride to the smallest. */
std::vector<size_t> outermost_first(const sizes &strides)
{
    std::vector<size_t> axes(strides.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::sort(axes.begin(), axes.end(), [&](size_t a, size_t b) {
        return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
    });
    return axes;
}

template <typename To, typename From, typename Convert>
void convert(const sizes &dims, To *to, const sizes &to_strides, const From *from,
             const sizes &from_strides, Convert function)
{
    for_each_row(dims, {to_strides, from_strides}, [&](const row &run) {
        for (int64_t i = 0; i < run.count; i++)
            to[run.offset[0] + i * run.step[0]] = function(from[run.offset[1] + i * run.step[1]]);
    });
}

/* Calls `visit` with the address of every second byte, which is enough for the types here. */
template <typename Visit> void for_each_address(const region &memory, Visit visit)
{
    const size_t size = size_of(memory.type);
    const auto base = reinterpret_cast<uintptr_t>(memory.data);
    for_each_row(memory.dims, {memory.strides}, [&](const row &run) {
        for (int64_t i = 0; i < run.count; i++)
            for (size_t byte = 0; byte < size; byte += 2)
                visit(base + (run.offset[0] + i * run.step[0]) * size + byte);
    });
}

} // namespace

size_t size_of(element type)
{
    return type == element::f16 || type == element::bf16 ? 2 : 4;
}

int64_t product(const sizes &dims)
{
    return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

size_t region::span() const
{
    int64_t last = 0;
    for (size_t axis = 0; axis < dims.size(); axis++)
        last += (dims[axis] - 1) * strides[axis];
    return (last + 1) * size_of(type);
}

bool overlap(const region &a, const region &b)
{
    const auto a_begin = reinterpret_cast<uintptr_t>(a.data);
    const auto b_begin = reinterpret_cast<uintptr_t>(b.data);
    const uintptr_t begin = std::max(a_begin, b_begin);
    const uintptr_t end = std::min(a_begin + a.span(), b_begin + b.span());
    if (begin >= end)
        return false;

    std::vector<bool> in_a(end - begin);
    bool found = false;
    for_each_address(a, [&](uintptr_t address) {
        if (address - begin < in_a.size())
            in_a[address - begin] = true;
    });
    for_each_address(b, [&](uintptr_t address) {
        found |= address - begin < in_a.size() && in_a[address - begin];
    });
    return found;
}

bool overlaps_itself(const sizes &dims, const sizes &strides)
{
    const std::vector<size_t> axes = outermost_first(strides);
    int64_t reach = 0;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        if (dims[*axis] > 1 && strides[*axis] <= reach)
            return true;
        reach += (dims[*axis] - 1) * strides[*axis];
    }
    return false;
}

array::array(const sizes &shape, const sizes &like)
    : dims(shape), strides(shape.size()), values(product(shape))
{
    auto stride = static_cast<int64_t>(values.size());
    for (const size_t axis : outermost_first(like)) {
        stride /= dims[axis];
        strides[axis] = stride;
    }
}

void for_each_row(const sizes &dims, const std::vector<sizes> &strides,
                  const std::function<void(const row &)> &visit)
{
    std::vector<size_t> axes = outermost_first(strides[0]);
    axes.erase(std::remove_if(axes.begin(), axes.end(), [&](size_t i) { return dims[i] == 1; }),
               axes.end());
    row run = {1, {}, {}};
    if (!axes.empty()) {
        run.count = dims[axes.back()];
        for (size_t operand = 0; operand < strides.size(); operand++)
            run.step[operand] = strides[operand][axes.back()];
        axes.pop_back();
    }
    for (int64_t index = 0, rows = product(dims) / run.count; index < rows; index++) {
        run.offset = {};
        int64_t rest = index;
        for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= dims[*axis++])
            for (size_t operand = 0; operand < strides.size(); operand++)
                run.offset[operand] += rest % dims[*axis] * strides[operand][*axis];
        visit(run);
    }
}

array load(const region &from)
{
    array to(from.dims, from.strides);
    const auto read = [&](const auto *data, auto function) {
        convert(to.dims, to.values.data(), to.strides, data, from.strides, function);
    };
    const auto *halves = static_cast<const uint16_t *>(from.data);
    if (from.type == element::f16)
        read(halves, [](uint16_t x) { return from_f16(x); });
    else if (from.type == element::bf16)
        read(halves, [](uint16_t x) { return from_bf16(x); });
    else if (from.type == element::i32)
        read(static_cast<const int32_t *>(from.data), [](int32_t x) { return float(x); });
    else
        read(static_cast<const float *>(from.data), [](float x) { return x; });
    return to;
}

void store(const array &from, const region &to)
{
    const auto write = [&](auto *data, auto function) {
        convert(to.dims, data, to.strides, from.values.data(), from.strides, function);
    };
    if (to.type == element::f16)
        write(static_cast<uint16_t *>(to.data), [](float x) { return to_f16(x); });
    else if (to.type == element::bf16)
        write(static_cast<uint16_t *>(to.data), [](float x) { return to_bf16(x); });
    else
        write(static_cast<float *>(to.data), [](float x) { return x; });
}

array repack(const array &from, const sizes &like)
{
    array to(from.dims, like);
    store(from, {to.values.data(), element::f32, to.dims, to.strides});
    return to;
}

void round_to(element type, array &rounded)
{
    if (type == element::f16)
        for (float &x : rounded.values)
            x = from_f16(to_f16(x));
    if (type == element::bf16)
        for (float &x : rounded.values)
            x = from_bf16(to_bf16(x));
    if (type == element::tf32)
        for (float &x : rounded.values)
            x = std::isnan(x) ? x : float_of(shorten(bits_of(x), 13) << 13);
}

sizes broadcast_strides(const array &source)
{
    sizes strides = source.strides;
    for (size_t axis = 0; axis < strides.size(); axis++)
        strides[axis] = source.dims[axis] == 1 ? 0 : strides[axis];
    return strides;
}

void combine(array &target, const array &operand, float (*function)(float, float))
{
    sizes dims = target.dims;
    for (size_t axis = 0; axis < dims.size(); axis++)
        dims[axis] = std::max(dims[axis], operand.dims[axis]);
    for_each_row(dims, {broadcast_strides(target), broadcast_strides(operand)},
                 [&](const row &run) {
                     for (int64_t i = 0; i < run.count; i++) {
                         float &value = target.values[run.offset[0] + i * run.step[0]];
                         value = function(value, operand.values[run.offset[1] + i * run.step[1]]);
                     }
                 });
}

void transform(array &target, const std::function<float(float)> &function)
{
    for (float &value : target.values)
        value = function(value);
}

float gelu_tanh(float x)
{
    return 0.5F * x * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x)));
}

} // namespace gpusim
