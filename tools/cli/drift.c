/* How far a result is from the one expected. */
#include "drift.h"

#include "tensors.h"

#include <math.h>

/* An attention mask's huge negative number saturates in fp16, and does its job all the same. It
 * would also swamp every other element in the norm. */
static bool both_masked(double found, double expected)
{
    return expected <= -1e8 && found <= -6e4;
}

drift drift_measure(const lyre_tensor *found, const lyre_tensor *expected)
{
    scope scope = {0};
    const double *ours = tensor_values(&scope, found);
    const double *theirs = tensor_values(&scope, expected);
    drift drift = {0};
    long double error = 0; /* wide enough for the square of any double */
    long double norm = 0;
    for (int64_t i = 0, count = lyre_tensor_elements(found); i < count; i++) {
        if (both_masked(ours[i], theirs[i]))
            continue;
        if (!isfinite(ours[i]) || !isfinite(theirs[i])) {
            bool alike = ours[i] == theirs[i] || (isnan(ours[i]) && isnan(theirs[i]));
            if (!alike && !drift.non_finite++)
                drift.first_non_finite = i;
            continue;
        }
        double difference = fabs(ours[i] - theirs[i]);
        error += (long double)difference * difference;
        norm += (long double)theirs[i] * theirs[i];
        if (difference > drift.largest) {
            drift.largest = difference;
            drift.worst = i;
        }
    }
    drift.relative_l2 = (double)sqrtl(norm > 0 ? error / norm : error);
    scope_free(&scope);
    return drift;
}
