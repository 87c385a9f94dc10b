/* Elementwise programs: a fast machine for floats and bools, and an exact one for any type. */
#include "kernels/scalar.cuh"

/* The operations that read the same in float and in double. */
#define EACH_REAL_OPERATION(X)    \
    X(NEG, -a)                    \
    X(ABS, fabs(a))               \
    X(FLOOR, floor(a))            \
    X(CEIL, ceil(a))              \
    X(ROUND, rint(a))             \
    X(SQRT, sqrt(a))              \
    X(EXP, exp(a))                \
    X(LOG, log(a))                \
    X(TANH, tanh(a))              \
    X(ERF, erf(a))                \
    X(SIGMOID, 1 / (1 + exp(-a))) \
    X(SILU, a / (1 + exp(-a)))    \
    X(ADD, a + b)                 \
    X(SUB, a - b)                 \
    X(MUL, a *b)                  \
    X(DIV, a / b)                 \
    X(MIN, least(a, b))           \
    X(MAX, greatest(a, b))

#define EACH_COMPARISON(X) \
    X(IS_NAN, a != a)      \
    X(EQUAL, a == b)       \
    X(LESS, a < b)         \
    X(LESS_EQUAL, a <= b)

/* ---- The float machine ---------------------------------------------------------------------- */

/* Kept out of line, since their code is long and they are rare. */
static __device__ __noinline__ float apply_rare(int op, float a, float b)
{
    if (op == LYRE_MAP_POW)
        return powf(a, b);
    return op == LYRE_MAP_SIN ? sinf(a) : cosf(a);
}

/* x times the normal distribution, by a minimax fit of the logarithm of its tail, which is within
 * 3e-8 and takes half the instructions of erff. */
DEVICE float gelu(float x)
{
    float t = least(fabsf(x), 6.5F);
    float sum = fmaf(-1.457087e-06F, t, 2.37409764e-05F);
    sum = fmaf(fmaf(fmaf(sum, t, -0.000116593626F), t, -0.000291859198F), t, 0.00724568606F);
    sum = fmaf(fmaf(fmaf(sum, t, -0.052605899F), t, -0.459178415F), t, -1.15110779F);
    return fmaf(-t, exp2f(fmaf(sum, t, -1)), fmaxf(x, 0));
}

template <int N> DEVICE floats<N> read_input(const array &input, int64_t offset)
{
    bool repeats = N > 1 && input.strides[0] == 0;
    if (input.dtype == LYRE_BOOL)
        return repeats ? splat<N>(((const uint8_t *)input.data)[offset])
                       : load_as<uint8_t, N>(input.data, offset);
    return repeats ? splat<N>(load_one(input.data, input.dtype, offset))
                   : load<N>(input.data, input.dtype, offset);
}

template <int N> struct machine {
    place where;
    floats<N> accumulator;
};

template <int N>
DEVICE floats<N> fetch(const map_params &p, const source &from, const machine<N> &m,
                       const floats<N> *slots)
{
    if (from.kind == FROM_ACCUMULATOR)
        return m.accumulator;
    if (from.kind == FROM_CONSTANT)
        return splat<N>(from.constant);
    if (from.kind == FROM_SLOT)
        return slots[from.index];
    const array &input = p.inputs[from.index];
    return read_input<N>(input, offset_of(m.where, input.strides, p.shape.rank));
}

template <int N> DEVICE void apply(const float_step &step, floats<N> &x, const floats<N> &y)
{
#define ON_FLOATS(op, expression)               \
    case LYRE_MAP_##op:                         \
        EACH (i, N) {                           \
            [[maybe_unused]] float a = x.at[i]; \
            [[maybe_unused]] float b = y.at[i]; \
            x.at[i] = (float)(expression);      \
        }                                       \
        break;

    switch (step.op) {
        EACH_REAL_OPERATION(ON_FLOATS)
        EACH_COMPARISON(ON_FLOATS)
        ON_FLOATS(GELU, gelu(a))
        ON_FLOATS(NOT, a == 0)
        ON_FLOATS(AND, a != 0 && b != 0)
        ON_FLOATS(OR, a != 0 || b != 0)
        ON_FLOATS(CAST, step.dtype == LYRE_BOOL ? a != 0 : round_to((lyre_dtype)step.dtype, a))
    case LYRE_MAP_SIN:
    case LYRE_MAP_COS:
        ON_FLOATS(POW, apply_rare(step.op, a, b))
    default: /* a plain load */
        break;
    }
}

template <int N> DEVICE void write_output(const map_params &p, const place &where, floats<N> values)
{
    int64_t offset = offset_of(where, p.output.strides, p.shape.rank);
    if (p.saturates)
        EACH (i, N)
            values.at[i] = saturate(values.at[i], p.output.dtype);
    if (p.output.dtype == LYRE_BOOL)
        store_as<uint8_t>(p.output.data, offset, values);
    else
        store(p.output.data, p.output.dtype, offset, values);
}

template <int N> DEVICE void run_floats(const map_params &p)
{
    FOR_GRID (index, p.shape.count) {
        floats<N> slots[FLOAT_SLOTS];
        machine<N> m = {locate(p.shape, index), {}};
        for (int i = 0; i < p.length; i++) {
            const float_step &step = p.steps[i];
            floats<N> first = fetch(p, step.args[0], m, slots);
            floats<N> second = fetch(p, step.args[1], m, slots);
            if (step.op == LYRE_MAP_SELECT) {
                floats<N> third = fetch(p, step.args[2], m, slots);
                EACH (j, N)
                    first.at[j] = first.at[j] != 0 ? second.at[j] : third.at[j];
            } else {
                apply(step, first, second);
            }
            m.accumulator = first;
            if (step.slot >= 0)
                slots[step.slot] = first;
        }
        write_output(p, m.where, m.accumulator);
    }
}

/* One operation, known when compiling, on input 0 alone: few registers, so more loads in flight. */
template <int N, lyre_map_op op> DEVICE void run_unary(const map_params &p)
{
    FOR_GRID (index, p.shape.count) {
        place where = locate(p.shape, index);
        floats<N> x =
            read_input<N>(p.inputs[0], offset_of(where, p.inputs[0].strides, p.shape.rank));
        apply(float_step{op, LYRE_F32, -1, {}}, x, x);
        write_output(p, where, x);
    }
}

KERNEL(map_floats, map_params, BLOCK_THREADS, run_floats<1>)
KERNEL(map_floats_packed, map_params, BLOCK_THREADS, run_floats<PACK>)
KERNEL(map_copy, map_params, BLOCK_THREADS, (run_unary<1, LYRE_MAP_INPUT>))
KERNEL(map_copy_packed, map_params, BLOCK_THREADS, (run_unary<PACK, LYRE_MAP_INPUT>))
KERNEL(map_gelu_packed, map_params, BLOCK_THREADS, (run_unary<PACK, LYRE_MAP_GELU>))
KERNEL(map_silu_packed, map_params, BLOCK_THREADS, (run_unary<PACK, LYRE_MAP_SILU>))

/* ---- The exact machine ---------------------------------------------------------------------- */

DEVICE lyre_scalar apply_to_reals(lyre_map_op op, double a, double b)
{
#define GIVES_REAL(op, expression) \
    case LYRE_MAP_##op:            \
        return real(expression);
#define GIVES_INTEGER(op, expression) \
    case LYRE_MAP_##op:               \
        return integer((int64_t)(expression));

    switch (op) {
        EACH_REAL_OPERATION(GIVES_REAL)
        EACH_COMPARISON(GIVES_INTEGER)
        GIVES_REAL(GELU, a * erfc(-a * M_SQRT1_2) / 2)
        GIVES_REAL(SIN, sin(a))
        GIVES_REAL(COS, cos(a))
    default:
        return real(pow(a, b));
    }
}

DEVICE uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed)
{
    uint64_t result = !is_signed || (int64_t)exponent >= 0 || base == 1 || (int64_t)base == -1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

DEVICE lyre_scalar apply_to_integers(lyre_map_op op, uint64_t a, uint64_t b, bool is_signed)
{
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
        GIVES_INTEGER(NEG, 0 - a)
        GIVES_INTEGER(ABS, is_signed && (int64_t)a < 0 ? 0 - a : a)
        GIVES_INTEGER(NOT, !a)
        GIVES_INTEGER(ADD, a + b)
        GIVES_INTEGER(SUB, a - b)
        GIVES_INTEGER(MUL, a * b)
        GIVES_INTEGER(DIV, !b                 ? 0
                           : !is_signed       ? a / b
                           : (int64_t)b == -1 ? 0 - a
                                              : (uint64_t)((int64_t)a / (int64_t)b))
        GIVES_INTEGER(POW, integer_power(a, b, is_signed))
        GIVES_INTEGER(MIN, less ? a : b)
        GIVES_INTEGER(MAX, less ? b : a)
        GIVES_INTEGER(EQUAL, a == b)
        GIVES_INTEGER(LESS, less)
        GIVES_INTEGER(LESS_EQUAL, less || a == b)
        GIVES_INTEGER(AND, a && b)
    default:
        return integer(a || b);
    }
}

DEVICE lyre_scalar evaluate(const map_params &p, const lyre_instruction &at, const place &where,
                            const lyre_scalar *values)
{
    if (at.op == LYRE_MAP_CONSTANT)
        return at.value;
    if (at.op == LYRE_MAP_INPUT) {
        const array &input = p.inputs[at.value.integer];
        return load_scalar(input.data, input.dtype, offset_of(where, input.strides, p.shape.rank));
    }
    lyre_dtype from = p.code[at.args[0]].dtype;
    lyre_scalar a = values[at.args[0]];
    lyre_scalar b = values[at.args[1]];
    if (at.op == LYRE_MAP_SELECT)
        return a.integer ? b : values[at.args[2]];
    if (at.op == LYRE_MAP_CAST)
        return narrow(at.dtype, convert(from, at.dtype, a));
    return narrow(at.dtype, is_float(from)
                                ? apply_to_reals(at.op, a.real, b.real)
                                : apply_to_integers(at.op, a.integer, b.integer, from != LYRE_U64));
}

DEVICE void run_exact(const map_params &p)
{
    FOR_GRID (index, p.shape.count) {
        place where = locate(p.shape, index);
        lyre_scalar values[LYRE_MAX_INSTRUCTIONS];
        lyre_scalar last = {};
        for (int i = 0; i < p.length; i++)
            values[i] = last = evaluate(p, p.code[i], where, values);
        if (p.saturates)
            last.real = saturate((float)last.real, p.output.dtype);
        store_scalar(p.output.data, p.output.dtype,
                     offset_of(where, p.output.strides, p.shape.rank), last);
    }
}

KERNEL(map_exact, map_params, BLOCK_THREADS, run_exact)
