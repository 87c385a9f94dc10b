/* The 16-bit formats, against their definition. */
#include "base/half.h"
#include "support/testing.h"

typedef struct format {
    int fraction_bits, bias;
    float (*widen)(uint16_t half);
    uint16_t (*narrow)(float value);
} format;

static double defined_value(const format *f, int bits)
{
    int exponent = bits >> f->fraction_bits;
    int significand = (bits & ((1 << f->fraction_bits) - 1)) | (exponent > 0) << f->fraction_bits;
    return ldexp(significand, (exponent ? exponent : 1) - f->bias - f->fraction_bits);
}

static void check_format(const format *f)
{
    int infinity = (2 * f->bias + 1) << f->fraction_bits;
    for (int bits = 0; bits < infinity; bits++) {
        float value = (float)defined_value(f, bits);
        assert_true(f->widen(bits) == value && f->widen(bits | 0x8000) == -value);
        assert_int_equal(f->narrow(value), bits);
        assert_int_equal(f->narrow(-value), bits | 0x8000);

        float halfway = (float)((value + defined_value(f, bits + 1)) / 2);
        assert_int_equal(f->narrow(halfway), bits + bits % 2);
        assert_int_equal(f->narrow(nextafterf(halfway, 0)), bits);
        assert_int_equal(f->narrow(nextafterf(halfway, INFINITY)), bits + 1);
    }
    assert_true(f->widen(infinity) == INFINITY && f->narrow(INFINITY) == infinity);
    assert_true(isnan(f->widen(f->narrow(NAN))));
}

TEST(every_float16_converts_and_rounds_to_even)
{
    check_format(&(format){10, 15, f16_to_float, f16_from_float});
}

TEST(every_bfloat16_converts_and_rounds_to_even)
{
    check_format(&(format){7, 127, bf16_to_float, bf16_from_float});
}

RUN_TESTS(cmocka_unit_test(every_float16_converts_and_rounds_to_even),
          cmocka_unit_test(every_bfloat16_converts_and_rounds_to_even))
