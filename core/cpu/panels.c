/* Laying out the operands of a product. */
#include "cpu/panels.h"

#include <string.h>

enum {
    TRANSPOSED_ROWS = 16 /* a cache line's worth from each column at a time */
};

typedef float four __attribute__((vector_size(4 * sizeof(float))));

static four load_four(const float *from)
{
    four v;
    memcpy(&v, from, sizeof v);
    return v;
}

static void store_four(float *to, four v)
{
    memcpy(to, &v, sizeof v);
}

static void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride)
{
    four a = load_four(from);
    four b = load_four(from + from_stride);
    four c = load_four(from + 2 * from_stride);
    four d = load_four(from + 3 * from_stride);
    four upper[] = {{a[0], b[0], a[1], b[1]}, {a[2], b[2], a[3], b[3]}};
    four lower[] = {{c[0], d[0], c[1], d[1]}, {c[2], d[2], c[3], d[3]}};
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++, to += 2 * to_stride) {
        store_four(to, (four){upper[i][0], upper[i][1], lower[i][0], lower[i][1]});
        store_four(to + to_stride, (four){upper[i][2], upper[i][3], lower[i][2], lower[i][3]});
    }
}

/* Three planes, such as an image's colours, into pixels. Returns how many it did. */
static int64_t interleave_three(float *to, const float *from, int64_t stride, int64_t count)
{
    int64_t done = 0;
    for (; done + 4 <= count; done += 4, from += 4, to += 12) {
        four a = load_four(from);
        four b = load_four(from + stride);
        four c = load_four(from + 2 * stride);
        store_four(to, (four){a[0], b[0], c[0], a[1]});
        store_four(to + 4, (four){b[1], c[1], a[2], b[2]});
        store_four(to + 8, (four){c[2], a[3], b[3], c[3]});
    }
    return done;
}

void transpose_floats(float *to, int64_t width, const float *from, const sheet *source,
                      int64_t rows, int64_t columns)
{
    int64_t stride = source->column_stride;
    bool interleaves = columns == 3 && width == 3 && source->row_stride == 1;
    int64_t first = interleaves ? interleave_three(to, from, stride, rows) : 0;
    for (; first < rows; first += TRANSPOSED_ROWS) {
        int64_t end = min64(first + TRANSPOSED_ROWS, rows);
        int64_t c = 0;
        for (; source->row_stride == 1 && end % 4 == 0 && c + 4 <= columns; c += 4)
            for (int64_t r = first; r < end; r += 4)
                transpose_square(to + r * width + c, width, from + r + c * stride, stride);
        for (; c < columns; c++)
            for (int64_t r = first; r < end; r++)
                to[r * width + c] = from[r * source->row_stride + c * stride];
    }
}

void panel_pack(const panels *p, float *packed, int64_t column, int64_t row, int64_t rows,
                const sheet *source)
{
    int64_t columns = panel_columns(p, column);
    int64_t width = round_up(columns, p->simd->lanes);
    float *to = packed + panel_offset(p, column, row);
    const float *from = (const float *)source->data + column * source->column_stride;
    if (columns < width)
        memset(to, 0, rows * width * sizeof *to);
    if (source->column_stride != 1) {
        transpose_floats(to, width, from, source, rows, columns);
        return;
    }
    for (int64_t r = 0; r < rows; r++)
        memcpy(to + r * width, from + r * source->row_stride, columns * sizeof *to);
}

void point_at_rows(const sheet *matrix, int64_t rows, int64_t k, const float **pointers,
                   float *spare)
{
    bool strided = k > 1 && matrix->column_stride != 1;
    if (strided)
        transpose_floats(spare, k, matrix->data, matrix, rows, k);
    for (int64_t r = 0; r < rows; r++)
        pointers[r] =
            strided ? spare + r * k : (const float *)matrix->data + r * matrix->row_stride;
}
