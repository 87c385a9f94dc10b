/* Reference kernels in which each step builds on the last. */
#include "ref/kernels.h"

#include <string.h>

lyre_status ref_scan(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const lyre_attributes *how = launch->node->attributes;
    bool multiplies = how->scan.kind == LYRE_REDUCE_PRODUCT;
    for (int64_t index = 0, lines = line_count(launch->node->outputs);
         index < lines && goes_on(launch); index++) {
        line x = input_line(launch, 0, index);
        line y = output_line(launch, index);
        lyre_scalar total = scalar_of(x.dtype, multiplies);
        for (int64_t i = 0; i < x.length; i++) {
            lyre_scalar next = ref_apply(multiplies ? LYRE_MAP_MUL : LYRE_MAP_ADD, x.dtype, total,
                                         line_get(&x, i));
            line_set(&y, i, how->scan.exclusive ? total : next);
            total = next;
        }
    }
    return LYRE_OK;
}

static double within(double x, double low, double high)
{
    return x < low ? low : x > high ? high : x;
}

static double activate(const lyre_activation *f, double x)
{
    switch (f->kind) {
    case LYRE_ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case LYRE_ACTIVATION_TANH:
        return f->alpha * tanh(f->beta * x);
    case LYRE_ACTIVATION_RELU:
        return x < 0 ? f->alpha * x : x;
    case LYRE_ACTIVATION_THRESHOLDED_RELU:
        return x <= f->alpha ? 0 : x;
    case LYRE_ACTIVATION_AFFINE:
        return f->alpha * x + f->beta;
    case LYRE_ACTIVATION_HARD_SIGMOID:
        return within(f->alpha * x + f->beta, 0, 1);
    case LYRE_ACTIVATION_ELU:
        return x < 0 ? f->alpha * expm1(x) : x;
    case LYRE_ACTIVATION_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

/* One sequence of the batch, in one direction. */
typedef struct run {
    const lyre_launch *launch;
    const lyre_recurrence *how;
    int64_t direction, units;
    line x, extra;
    double *hidden, *cell, *reset, *next;
} run;

static double real_or_zero(const line *line, int64_t i)
{
    return line->data ? line_get(line, i).real : 0;
}

static double product(const run *r, const double *state, int gate, int64_t unit)
{
    const view *weights = &r->launch->node->inputs[LYRE_RECURRENT_WEIGHTS];
    int64_t column =
        r->direction * weights->strides[0] + (gate * r->units + unit) * weights->strides[2];
    double sum = 0;
    for (int64_t k = 0; k < r->units; k++)
        sum += state[k] * scalar_load(weights->dtype, r->launch->inputs[LYRE_RECURRENT_WEIGHTS],
                                      column + k * weights->strides[1])
                              .real;
    return sum;
}

/* `share` is what the states add to the input's sum. */
static double open_gate(const run *r, const lyre_activation *f, int gate, int64_t unit,
                        double share)
{
    double sum = line_get(&r->x, gate * r->units + unit).real + share;
    return activate(f, within(sum, -r->how->clip, r->how->clip));
}

static double plain_gate(const run *r, int gate, int64_t unit)
{
    return open_gate(r, &r->how->gate, gate, unit, product(r, r->hidden, gate, unit));
}

static double peeping_gate(const run *r, int gate, int64_t unit)
{
    double peephole = real_or_zero(&r->extra, gate * r->units + unit);
    return open_gate(r, &r->how->gate, gate, unit,
                     product(r, r->hidden, gate, unit) + peephole * r->cell[unit]);
}

static double lstm_unit(const run *r, int64_t unit)
{
    double input = peeping_gate(r, 0, unit);
    double forget = r->how->coupled ? 1 - input : peeping_gate(r, 2, unit);
    double candidate = open_gate(r, &r->how->candidate, 3, unit, product(r, r->hidden, 3, unit));
    r->cell[unit] = forget * r->cell[unit] + input * candidate;
    return peeping_gate(r, 1, unit) * activate(&r->how->output, r->cell[unit]);
}

static double gru_unit(const run *r, int64_t unit)
{
    double share = r->how->reset_last ? plain_gate(r, 1, unit) * (product(r, r->hidden, 2, unit) +
                                                                  real_or_zero(&r->extra, unit))
                                      : product(r, r->reset, 2, unit);
    double update = plain_gate(r, 0, unit);
    return (1 - update) * open_gate(r, &r->how->candidate, 2, unit, share) +
           update * r->hidden[unit];
}

static void advance(const run *r)
{
    lyre_cell cell = r->how->cell;
    for (int64_t unit = 0; cell == LYRE_CELL_GRU && unit < r->units; unit++)
        r->reset[unit] = plain_gate(r, 1, unit) * r->hidden[unit];
    for (int64_t unit = 0; unit < r->units; unit++)
        r->next[unit] = cell == LYRE_CELL_LSTM  ? lstm_unit(r, unit)
                        : cell == LYRE_CELL_GRU ? gru_unit(r, unit)
                                                : plain_gate(r, 0, unit);
    memcpy(r->hidden, r->next, r->units * sizeof *r->hidden);
}

static void read_state(const run *r, int input, int64_t row, double *state)
{
    line given =
        input_line(r->launch, input, r->direction * r->launch->node->outputs->shape[2] + row);
    for (int64_t unit = 0; unit < r->units; unit++)
        state[unit] = real_or_zero(&given, unit);
}

/* Zeros if `state` is NULL. */
static void write_state(const run *r, int64_t slot, int64_t row, const double *state)
{
    const int64_t *shape = r->launch->node->outputs->shape;
    line y = output_line(r->launch, (r->direction * shape[1] + slot) * shape[2] + row);
    for (int64_t unit = 0; unit < r->units; unit++)
        line_set_real(&y, unit, state ? state[unit] : 0);
}

static void run_sequence(run *r, int64_t row)
{
    const int64_t *shape = r->launch->node->inputs->shape;
    int64_t steps = shape[1];
    line lengths = input_line(r->launch, LYRE_RECURRENT_LENGTHS, 0);
    int64_t length = lengths.data ? line_get(&lengths, row).integer : steps;
    read_state(r, LYRE_RECURRENT_HIDDEN, row, r->hidden);
    read_state(r, LYRE_RECURRENT_CELL, row, r->cell);
    for (int64_t i = 0; i < steps && goes_on(r->launch); i++) {
        int64_t step = r->direction || r->how->backward ? steps - 1 - i : i;
        r->x = input_line(r->launch, 0, (r->direction * steps + step) * shape[2] + row);
        if (step < length)
            advance(r);
        write_state(r, step, row, step < length ? r->hidden : NULL);
    }
    write_state(r, steps, row, r->hidden);
    if (r->how->cell == LYRE_CELL_LSTM)
        write_state(r, steps + 1, row, r->cell);
}

lyre_status ref_recurrent(const lyre_launch *launch, lyre_error *error)
{
    (void)error;
    const int64_t *shape = launch->node->outputs->shape;
    double *vectors = launch->scratch;
    run r = {.launch = launch,
             .how = &launch->node->attributes->recurrent,
             .units = shape[3],
             .hidden = vectors,
             .cell = vectors + shape[3],
             .reset = vectors + 2 * shape[3],
             .next = vectors + 3 * shape[3]};
    for (; r.direction < shape[0]; r.direction++) {
        r.extra = input_line(launch, LYRE_RECURRENT_EXTRA, r.direction);
        for (int64_t row = 0; row < shape[2] && goes_on(launch); row++)
            run_sequence(&r, row);
    }
    return LYRE_OK;
}
