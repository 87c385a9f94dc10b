/* Depthwise convolution with the commonest windows. Knowing the width and the stride lets each
 * pixel be loaded once for all the results that it is part of. */
#include "cpu/simd/tile.h"

INLINE void add_row(vec sums[][TILE_VECTORS], const float *const *pixels, int64_t channel,
                    const float *taps, int64_t tap_stride, int size, int stride, int count)
{
    vec weights[WIDEST_STENCIL];
    UNROLL
    for (int tap = 0; tap < size; tap++, taps += tap_stride) {
        OPAQUE(taps);
        weights[tap] = load(taps + channel);
    }
    UNROLL
    for (int x = 0; x < (count - 1) * stride + size; x++) {
        vec pixel = load(pixels[x] + channel);
        UNROLL
        for (int tap = x % stride; tap < size; tap += stride)
            if (tap <= x && (x - tap) / stride < count)
                sums[(x - tap) / stride][0] =
                    add_product(sums[(x - tap) / stride][0], pixel, weights[tap]);
    }
}

INLINE void convolve_block(const stencil *s, const float *const *pixels, destination to,
                           int64_t channel, int size, int stride, int count)
{
    static const float zeros[LANES];
    vec sums[LEAST_STENCIL_PIXELS + 1][TILE_VECTORS];
    OPAQUE(channel);
    start_sums(sums, to.bias ? to.bias + channel : zeros, count, 1);
    for (int64_t row = 0; row < s->rows; row++, pixels += s->pitch)
        add_row(sums, pixels, channel, s->weights[row], s->tap_stride, size, stride, count);
    to.y += channel;
    to.addend = to.addend ? to.addend + channel : NULL;
    deliver_sums(sums, &to, count, 1);
}

/* The last block, and the last vector, overlap those before them, and give the same bits there. */
INLINE void convolve_row(stencil s, int size, int stride, int count)
{
    for (int64_t x = 0; x < s.count; x += count) {
        int64_t first = min64(x, s.count - count);
        destination to = destination_at(s.to, first, 0);
        for (int64_t channel = 0; channel < s.channels; channel += LANES)
            convolve_block(&s, s.pixels + first * stride, to, min64(channel, s.channels - LANES),
                           size, stride, count);
    }
}

INLINE void choose_block(const stencil *s, int size, int stride)
{
    int least = LEAST_STENCIL_PIXELS;
    if (round_up(s->count, least) < round_up(s->count, least + 1))
        convolve_row(*s, size, stride, least);
    else
        convolve_row(*s, size, stride, least + 1);
}

void OWN(apply_stencil)(const stencil *s)
{
    if (s->size == 3 && s->stride == 1)
        choose_block(s, 3, 1);
    else if (s->size == 3)
        choose_block(s, 3, 2);
    else if (s->size == 5 && s->stride == 1)
        choose_block(s, 5, 1);
    else if (s->size == 5)
        choose_block(s, 5, 2);
    else
        choose_block(s, WIDEST_STENCIL, 1);
}
