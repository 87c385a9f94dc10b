/* Reference kernels for matrix products. */
#include "ref/kernels.h"

#include <math.h>

static lyre_scalar dot(const line *a, const line *b)
{
    lyre_scalar sum = scalar_of(a->dtype, 0);
    for (int64_t i = 0; i < a->length; i++) {
        lyre_scalar product = ref_apply(LYRE_MAP_MUL, a->dtype, line_get(a, i), line_get(b, i));
        sum = ref_apply(LYRE_MAP_ADD, a->dtype, sum, product);
    }
    return sum;
}

static view transposed(const view *matrices)
{
    return view_move_axis(matrices, matrices->rank - 1, matrices->rank - 2);
}

lyre_status ref_matmul(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const view *y = launch->node->outputs;
    view columns = transposed(&launch->node->inputs[1]);
    int64_t m = view_length(y, 2);
    int64_t n = view_length(y, 1);
    int64_t lines = line_count(y);
    for (int64_t index = 0; index < lines && goes_on(launch); index++) {
        line row = input_line(launch, 0, index);
        writer writer;
        writer_open(&writer, launch, index);
        for (int64_t j = 0; j < n && goes_on(launch); j++) {
            line column = line_of(&columns, launch->inputs[1], index / m * n + j);
            writer_put(&writer, j, dot(&row, &column));
        }
    }
    return LYRE_OK;
}

/* How much the query at `index` attends to each of the `n` keys from `first_key` on. */
static void attend(const lyre_launch *launch, int64_t index, int64_t first_key, int64_t n,
                   double *weights)
{
    const lyre_attributes *attributes = launch->node->attributes;
    line query = input_line(launch, 0, index);
    line mask = input_line(launch, 3, index);
    double peak = -INFINITY;
    for (int64_t j = 0; j < n && goes_on(launch); j++) {
        line key = input_line(launch, 1, first_key + j);
        weights[j] = attributes->attention.scale * dot(&query, &key).real;
        if (mask.data)
            weights[j] += line_get(&mask, j).real;
        peak = fmax(peak, weights[j]);
    }
    double total = 0;
    for (int64_t j = 0; j < n; j++)
        total += weights[j] = exp(weights[j] - peak);
    for (int64_t j = 0; j < n; j++)
        weights[j] = isnan(total) && attributes->attention.zero_nan ? 0 : weights[j] / total;
}

lyre_status ref_attention(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const view *y = launch->node->outputs;
    view columns = transposed(&launch->node->inputs[2]);
    int64_t m = view_length(y, 2);
    int64_t n = view_length(&columns, 1);
    line weights = {.dtype = LYRE_F64, .data = launch->scratch, .stride = 1, .length = n};
    int64_t lines = line_count(y);
    for (int64_t index = 0; index < lines && goes_on(launch); index++) {
        attend(launch, index, index / m * n, n, weights.data);
        line result = output_line(launch, index);
        for (int64_t j = 0; j < result.length && goes_on(launch); j++) {
            line column = line_of(&columns, launch->inputs[2], index / m * result.length + j);
            line_set(&result, j, dot(&weights, &column));
        }
    }
    return LYRE_OK;
}
