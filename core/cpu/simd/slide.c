/* Depthwise convolution and pooling, with channels across the lanes. */
#include "cpu/simd/vector.h"

enum {
    MOST_PIXELS = 8 /* at once: enough independent sums to hide an FMA's latency */
};

INLINE vec take_in(span_kind kind, vec sum, vec x, vec weights)
{
    if (kind == SPAN_MAX)
        return greatest(x, sum);
    return kind == SPAN_MEAN ? sum + x : multiply_add(x, weights, sum);
}

INLINE void slide_block(const span *s, span_kind kind, int64_t first, int pixels, int64_t channel,
                        int64_t lanes)
{
    vec start = s->to.bias ? load_up_to(s->to.bias + channel, lanes)
                           : splat(kind == SPAN_MAX ? -INFINITY : 0);
    vec sums[MOST_PIXELS];
    UNROLL
    for (int i = 0; i < pixels; i++)
        sums[i] = start;

    for (const span_tap *tap = s->taps; tap < s->taps + s->tap_count; tap++) {
        vec weights = kind == SPAN_WEIGHTED ? load_up_to(tap->weights + channel, lanes) : start;
        const float *x = tap->x + first * s->step + channel;
        UNROLL
        for (int i = 0; i < pixels; i++)
            sums[i] = take_in(kind, sums[i], load_up_to(x + i * s->step, lanes), weights);
    }

    destination to = s->to;
    UNROLL
    for (int i = 0; i < pixels; i++)
        deliver(&to, first + i, channel, kind == SPAN_MEAN ? sums[i] / s->divisor : sums[i], lanes);
}

/* Does as many groups of `pixels` as there are from `first` on, and returns where it stopped. */
INLINE int64_t slide_groups(const span *s, span_kind kind, int64_t first, int pixels)
{
    for (; first + pixels <= s->pixels; first += pixels) {
        int64_t channel = 0;
        for (; channel + LANES <= s->channels; channel += LANES)
            slide_block(s, kind, first, pixels, channel, LANES);
        if (channel < s->channels)
            slide_block(s, kind, first, pixels, channel, s->channels - channel);
    }
    return first;
}

INLINE void slide_all(const span *s, span_kind kind)
{
    int64_t done = slide_groups(s, kind, 0, MOST_PIXELS);
    done = slide_groups(s, kind, done, MOST_PIXELS / 2);
    slide_groups(s, kind, done, 1);
}

void OWN(slide)(const span *span)
{
    if (span->kind == SPAN_WEIGHTED)
        slide_all(span, SPAN_WEIGHTED);
    else if (span->kind == SPAN_MEAN)
        slide_all(span, SPAN_MEAN);
    else
        slide_all(span, SPAN_MAX);
}
