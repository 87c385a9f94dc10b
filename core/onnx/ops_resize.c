/* Resizing, one axis at a time. Every mode comes down to a table of indices and weights. */
#include "onnx/operator.h"

#include <math.h>

typedef enum filter {
    NEAREST,
    LINEAR,
    CUBIC
} filter;

typedef enum mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP
} mapping;

typedef enum rounding {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL
} rounding;

typedef struct resizing {
    filter filter;
    mapping mapping;
    rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a;

    /* Of the axis at hand. */
    int64_t from, to;
    double scale, crop_start, crop_end;
} resizing;

/* The input coordinate that an output coordinate stands for. */
static double source_of(const resizing *r, double x)
{
    double exact_length = r->scale * (double)r->from;
    double last = (double)r->from - 1;
    switch (r->mapping) {
    case ALIGN_CORNERS:
        return exact_length == 1 ? 0 : x * last / (exact_length - 1);
    case ASYMMETRIC:
        return x / r->scale;
    case TF_HALF_PIXEL:
        return (x + 0.5) / r->scale;
    case TF_CROP:
        return last * (r->crop_start + (r->crop_end - r->crop_start) *
                                           (exact_length == 1 ? 0.5 : x / (exact_length - 1)));
    case HALF_PIXEL_SYMMETRIC:
        return (double)r->from / 2 * (1 - (double)r->to / exact_length) + (x + 0.5) / r->scale -
               0.5;
    default:
        return r->mapping == PYTORCH_HALF_PIXEL && r->to == 1 ? -0.5 : (x + 0.5) / r->scale - 0.5;
    }
}

static double nearest(rounding how, double x)
{
    if (how == FLOOR || how == CEIL)
        return how == FLOOR ? floor(x) : ceil(x);
    return how == PREFER_FLOOR ? ceil(x - 0.5) : floor(x + 0.5);
}

static double filter_at(const resizing *r, double distance)
{
    double x = fabs(distance);
    double a = r->cubic_a;
    if (r->filter != CUBIC)
        return r->filter == NEAREST ? 1 : fmax(1 - x, 0);
    return x <= 1 ? ((a + 2) * x - a - 3) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/* `width` is 1, or to avoid aliasing, as many inputs as an output covers. */
static void fill_row(const resizing *r, double source, double width, int64_t taps, int32_t *indices,
                     float *weights)
{
    double first =
        r->filter == NEAREST ? nearest(r->rounding, source) : floor(source) + 1 - (double)taps / 2;
    double total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        double at = first + (double)tap;
        double inside = fmin(fmax(at, 0), (double)r->from - 1);
        indices[tap] = (int32_t)inside;
        weights[tap] = r->exclude_outside && at != inside && taps > 1
                           ? 0
                           : (float)filter_at(r, (at - source) / width);
        total += weights[tap];
    }
    for (int64_t tap = 0; tap < taps && total != 0; tap++)
        weights[tap] = (float)(weights[tap] / total);
}

static value resize_axis(const call *c, const resizing *r, value x, int axis)
{
    graph *g = c->g;
    if (r->to == r->from && (r->scale == 1 || !r->from) && r->crop_start == 0 && r->crop_end == 1)
        return x;
    if (!(r->scale > 0) || r->from < 1 || r->from > INT32_MAX)
        graph_fail(g, "cannot resize axis %d of %s by %g", axis, SHAPE_TEXT(x), r->scale);
    double width = r->antialias && r->scale < 1 ? fmin(1 / r->scale, (double)r->from) : 1;
    int64_t shape[] = {
        r->to, r->filter == NEAREST ? 1 : 2 * (int64_t)ceil(width * (r->filter == CUBIC ? 2 : 1))};
    check_shape(g, 2, shape);
    int32_t *indices = NEW(g->job, int32_t, shape[0] * shape[1]);
    float *weights = NEW(g->job, float, shape[0] * shape[1]);
    bool *outside = NEW(g->job, bool, r->to);
    for (int64_t i = 0; i < r->to; i++) {
        double source = source_of(r, (double)i);
        outside[i] = source < 0 || source > (double)r->from - 1;
        fill_row(r, source, width, shape[1], indices + i * shape[1], weights + i * shape[1]);
    }
    x = build_interpolate(g, x, axis, build_constant(g, LYRE_I32, 2, shape, indices),
                          build_constant(g, LYRE_F32, 2, shape, weights));
    if (r->mapping != TF_CROP)
        return x;
    value beyond = build_unsqueeze(g, build_constant(g, LYRE_BOOL, 1, shape, outside),
                                   axis_range(1, x->rank - axis));
    return build_select(g, beyond,
                        build_scalar(g, x->dtype, real_attribute(c, "extrapolation_value", 0)), x);
}

static resizing read_modes(const call *c)
{
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    int filter = choice_attribute(c, "mode",
                                  (const char *[]){"nearest", "linear", "cubic", "bilinear", NULL});
    bool old = c->opset < 11;
    return (resizing){.filter = filter > CUBIC ? LINEAR : filter,
                      .mapping =
                          old ? ASYMMETRIC
                              : choice_attribute(c, "coordinate_transformation_mode", mappings),
                      .rounding = old ? FLOOR : choice_attribute(c, "nearest_mode", roundings),
                      .antialias = integer_attribute(c, "antialias", 0),
                      .exclude_outside = integer_attribute(c, "exclude_outside", 0),
                      .cubic_a = real_attribute(c, "cubic_coeff_a", -0.75)};
}

/* `count` numbers, or NULL if the input is absent or empty. */
static const lyre_scalar *read_reals(const call *c, value list, int64_t count, const char *what)
{
    if (!list || view_elements(list) == 0)
        return NULL;
    check_count(c, (integers){.count = view_elements(list)}, count, what);
    return read_constant(c->g, list, LYRE_F64, what);
}

static value scales_operand(const call *c)
{
    const onnx_attribute *given = find_attribute(c, "scales");
    if (given)
        return build_constant(c->g, LYRE_F32, 1, &(int64_t){(int64_t)given->real_count},
                              given->reals);
    return optional_input(c, c->opset < 11 ? 1 : 2);
}

/* The one scale for all axes that keep_aspect_ratio_policy asks for, or 0. */
static double common_scale(const call *c, value x, const int *axes, int64_t count,
                           const lyre_scalar *sizes)
{
    int policy = choice_attribute(c, "keep_aspect_ratio_policy",
                                  (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    double common = NAN;
    for (int64_t i = 0; i < count; i++)
        common = (policy == 1 ? fmin : fmax)(common, sizes[i].real / (double)x->shape[axes[i]]);
    return policy ? common : 0;
}

/* From a scale, or else from a size. */
static void set_lengths(resizing *r, int64_t from, const lyre_scalar *scale,
                        const lyre_scalar *size, double common)
{
    double length = size ? size->real : 0;
    r->from = from;
    r->scale = scale ? scale->real : common ? common : length / (double)from;
    if (scale || common)
        length = (scale ? floor : round)(r->scale * (double)from);
    r->to = scalar_of(LYRE_I64, length).integer;
}

static value lower_resize(const call *c)
{
    value x = input(c, 0);
    resizing r = read_modes(c);
    integers listed = integers_attribute(c, "axes");
    to_axes(c, listed, x->rank);
    int64_t count = listed.count ? listed.count : x->rank;
    int axes[LYRE_MAX_RANK] = {0};
    for (int i = 0; i < count; i++)
        axes[i] = listed.count ? to_axis(c, listed.at[i], x->rank) : i;
    const lyre_scalar *scales = read_reals(c, scales_operand(c), count, "the scales");
    const lyre_scalar *sizes = read_reals(c, optional_input(c, 3), count, "the sizes");
    const lyre_scalar *crop =
        r.mapping == TF_CROP ? read_reals(c, optional_input(c, 1), 2 * count, "the region") : NULL;
    if (!scales == !sizes)
        call_malformed(c, "expected either scales or sizes");
    double common = sizes ? common_scale(c, x, axes, count, sizes) : 0;

    lyre_dtype exact = dtype_size(x->dtype) <= 2 ? LYRE_F32 : LYRE_F64;
    value y = build_cast(c->g, x, dtype_is_float(x->dtype) ? x->dtype : exact);
    for (int64_t i = count - 1; i >= 0; i--) {
        set_lengths(&r, x->shape[axes[i]], scales ? &scales[i] : NULL, sizes ? &sizes[i] : NULL,
                    common);
        r.crop_start = crop ? crop[i].real : 0;
        r.crop_end = crop ? crop[count + i].real : 1;
        y = resize_axis(c, &r, y, axes[i]);
    }
    return build_cast(c->g, y, x->dtype);
}

const onnx_operator onnx_resize_operators[] = {
    {"Resize", lower_resize, 0},
    {"Upsample", lower_resize, 0},
    {0},
};
