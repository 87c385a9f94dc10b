/* Views, against a count of every element. */
#include "graph/view.h"
#include "support/testing.h"

enum {
    ELEMENTS = 2 * 2 * 2 * 3 * 3 * 5
};

static int64_t place(const view *v, int64_t index)
{
    return v->offset + view_position(v, v->rank, index);
}

static view random_shape(rng *rng)
{
    static const int factors[] = {2, 2, 2, 3, 3, 5};
    int rank = (int)random_between(rng, 1, 4);
    int64_t shape[] = {1, 1, 1, 1};
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        shape[random_between(rng, 0, rank - 1)] *= factors[i];
    return view_dense(LYRE_F32, rank, shape);
}

static view shuffled(rng *rng, view v)
{
    int from = (int)random_between(rng, 0, v.rank - 1);
    return view_move_axis(&v, from, (int)random_between(rng, 0, v.rank - 1));
}

static view sliced(rng *rng, view v)
{
    int axis = (int)random_between(rng, 0, v.rank - 1);
    int64_t start = random_between(rng, 0, v.shape[axis] - 1);
    int64_t step = random_between(rng, 1, 3);
    if (one_in(rng, 3))
        return view_slice(&v, axis, start, start / step + 1, -step);
    return view_slice(&v, axis, start, ceil_div(v.shape[axis] - start, step), step);
}

TEST(a_reshaped_view_shows_the_same_elements_in_order)
{
    int expressed = 0;
    for (rng rng = {0}; rng.seed < 3000; rng.seed++) {
        view v = shuffled(&rng, random_shape(&rng));
        view wanted = random_shape(&rng);
        view result;
        if (!view_reshape(&v, wanted.rank, wanted.shape, &result))
            continue;
        expressed++;
        for (int64_t i = 0; i < ELEMENTS; i++)
            assert_int_equal(place(&result, i), place(&v, i));
    }
    assert_in_range(expressed, 1500, 2999);
}

TEST(a_reindexed_operand_meets_the_same_elements)
{
    int expressed = 0;
    for (rng rng = {0}; rng.seed < 6000; rng.seed++) {
        view written = shuffled(&rng, random_shape(&rng));
        view operand = written;
        operand.offset = 7;
        operand.strides[random_between(&rng, 0, operand.rank - 1)] *= random_between(&rng, -1, 2);
        view reader = sliced(&rng, shuffled(&rng, random_shape(&rng)));
        view result;
        if (!view_reindex(&reader, &written, &operand, &result))
            continue;
        expressed++;
        int64_t partner[ELEMENTS];
        for (int64_t i = 0; i < ELEMENTS; i++)
            partner[place(&written, i)] = place(&operand, i);
        for (int64_t i = 0; i < view_elements(&reader); i++)
            assert_int_equal(place(&result, i), partner[place(&reader, i)]);
    }
    assert_in_range(expressed, 3000, 5999);
}

RUN_TESTS(cmocka_unit_test(a_reshaped_view_shows_the_same_elements_in_order),
          cmocka_unit_test(a_reindexed_operand_meets_the_same_elements))
