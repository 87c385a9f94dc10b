/* Laying out the operands of a product. */
#include "cpu/panels.h"

#include <string.h>

enum {
    TRANSPOSED_ROWS = 16 /* a cache line's worth from each column at a time */
};

static void transpose(float *to, int64_t width, const float *from, const sheet *source,
                      int64_t rows, int64_t columns)
{
    for (int64_t first = 0; first < rows; first += TRANSPOSED_ROWS) {
        int64_t end = min64(first + TRANSPOSED_ROWS, rows);
        for (int64_t c = 0; c < columns; c++)
            for (int64_t r = first; r < end; r++)
                to[r * width + c] = from[r * source->row_stride + c * source->column_stride];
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
        transpose(to, width, from, source, rows, columns);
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
        transpose(spare, k, matrix->data, matrix, rows, k);
    for (int64_t r = 0; r < rows; r++)
        pointers[r] =
            strided ? spare + r * k : (const float *)matrix->data + r * matrix->row_stride;
}
