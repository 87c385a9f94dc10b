/* Strided arrays, in which the libraries' stand-ins do their arithmetic. */
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace gpusim
{

using sizes = std::vector<int64_t>;

enum class element : uint8_t {
    f32,
    f16,
    bf16,
    tf32, /* only as a rounding */
    i32
};

size_t size_of(element type);
int64_t product(const sizes &dims);

/* The caller's memory. Strides count elements. */
struct region {
    void *data = nullptr;
    element type = element::f32;
    sizes dims;
    sizes strides;

    /* From the first byte to the last. */
    [[nodiscard]] size_t span() const;
};

/* Whether they have a byte in common. Interleaved regions need not. */
bool overlap(const region &a, const region &b);
bool overlaps_itself(const sizes &dims, const sizes &strides);

/* Packed values, whose axes may lie in any order. */
struct array {
    sizes dims;
    sizes strides;
    std::vector<float> values;

    array() = default;
    /* Zeros, with the axes in the order that the strides `like` have. */
    array(const sizes &shape, const sizes &like);
};

array load(const region &from);
void store(const array &from, const region &to);
array repack(const array &from, const sizes &like);
void round_to(element type, array &rounded);

/* Where a dimension is 1 the stride is 0, so that it broadcasts. */
sizes broadcast_strides(const array &source);

/* A row is `count` elements, which in operand i start at offset[i] and are step[i] apart. */
struct row {
    int64_t count;
    std::array<int64_t, 2> offset;
    std::array<int64_t, 2> step;
};

/* Visits all of `dims` in the first operand's order. There are one or two operands. */
void for_each_row(const sizes &dims, const std::vector<sizes> &strides,
                  const std::function<void(const row &)> &visit);

/* target = function(target, operand). It broadcasts a smaller operand, and reduces a larger. */
void combine(array &target, const array &operand, float (*function)(float, float));
void transform(array &target, const std::function<float(float)> &function);

float gelu_tanh(float x);

} // namespace gpusim
