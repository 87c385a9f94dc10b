/* Resizing: a pass along the rows, then one down the columns, each rounded to 8 bits. */
#include "resize.h"

#include <math.h>

enum {
    WEIGHT_BITS = 22 /* with 8 of pixel, this leaves an int32_t room for the sign and overshoot */
};

/* The source pixels that make one resized pixel. */
typedef struct taps {
    int first;
    int count;
    int32_t *weights;
} taps;

static double filter_radius(resize_filter filter)
{
    return filter == RESIZE_BILINEAR ? 1 : 2;
}

static double filter_weight(resize_filter filter, double offset)
{
    double x = fabs(offset);
    if (x >= filter_radius(filter))
        return 0;
    if (filter == RESIZE_BILINEAR)
        return 1 - x;
    /* Keys' cubic, with a = -0.5. */
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

static taps find_taps(scope *scope, int source_size, int64_t size, int64_t position,
                      resize_filter filter)
{
    double step = source_size / (double)size;
    double centre = ((double)position + 0.5) * step;
    double spread = fmax(step, 1); /* widening the filter when shrinking is the antialiasing */
    double reach = filter_radius(filter) * spread;

    taps taps = {.first = (int)fmax(centre - reach + 0.5, 0)};
    taps.count = (int)fmin(centre + reach + 0.5, source_size) - taps.first;
    taps.weights = scope_allocate(scope, taps.count, sizeof *taps.weights);

    double total = 0;
    for (int i = 0; i < taps.count; i++)
        total += filter_weight(filter, (taps.first + i - centre + 0.5) / spread);
    for (int i = 0; i < taps.count; i++) {
        double weight = filter_weight(filter, (taps.first + i - centre + 0.5) / spread) / total;
        taps.weights[i] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
    }
    return taps;
}

static uint8_t apply_taps(const taps *taps, const uint8_t *line, size_t stride)
{
    int32_t sum = 1 << (WEIGHT_BITS - 1);
    for (int i = 0; i < taps->count; i++)
        sum += line[(size_t)(taps->first + i) * stride] * taps->weights[i];
    return sum < 0 ? 0 : sum >> WEIGHT_BITS > UINT8_MAX ? UINT8_MAX : sum >> WEIGHT_BITS;
}

static image resize_across(scope *scope, const image *source, resize_axis axis,
                           resize_filter filter)
{
    taps *columns = scope_allocate(scope, axis.count, sizeof *columns);
    for (int x = 0; x < axis.count; x++)
        columns[x] = find_taps(scope, source->width, axis.size, axis.first + x, filter);

    image result = image_create(scope, axis.count, source->height, source->channels);
    uint8_t *to = result.pixels;
    for (int y = 0; y < result.height; y++)
        for (int x = 0; x < result.width; x++)
            for (int channel = 0; channel < result.channels; channel++)
                *to++ =
                    apply_taps(&columns[x], image_pixel(source, 0, y) + channel, source->channels);
    return result;
}

static image resize_down(scope *scope, const image *source, resize_axis axis, resize_filter filter)
{
    image result = image_create(scope, source->width, axis.count, source->channels);
    size_t row_size = (size_t)result.width * result.channels;
    for (int y = 0; y < result.height; y++) {
        taps taps = find_taps(scope, source->height, axis.size, axis.first + y, filter);
        uint8_t *row = image_pixel(&result, 0, y);
        for (size_t i = 0; i < row_size; i++)
            row[i] = apply_taps(&taps, source->pixels + i, row_size);
    }
    return result;
}

image resize(scope *scope, const image *source, resize_axis across, resize_axis down,
             resize_filter filter)
{
    image narrowed = resize_across(scope, source, across, filter);
    return resize_down(scope, &narrowed, down, filter);
}
