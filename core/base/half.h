/* The 16-bit floating-point formats, in portable C. Narrowing rounds to nearest, ties to even. */
#ifndef LYRE_BASE_HALF_H
#define LYRE_BASE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float f16_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7FFFU;
    uint32_t bits = (magnitude << 13) + ((127U - 15) << 23);
    if (magnitude >= 0x7C00) /* infinity or NaN */
        bits |= 0x7F800000;
    else if (magnitude < 0x0400) /* denormal */
        bits = float_bits((float)magnitude * 0x1p-24F);
    return float_from_bits(bits | (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t f16_from_float(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520.0F))
        return sign | (isnan(value) ? 0x7E00 : 0x7C00);
    if (magnitude < 0x1p-14F) /* beside 0.5, a float's last place is a denormal half's */
        return sign | (float_bits(magnitude + 0.5F) - float_bits(0.5F));
    uint32_t bits = float_bits(magnitude) - ((127U - 15) << 23);
    return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

static inline float bf16_to_float(uint16_t half)
{
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value)
{
    uint32_t bits = float_bits(value);
    return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

#endif
