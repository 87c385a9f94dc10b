/* How far a result is from the one expected. */
#ifndef LYRE_CLI_DRIFT_H
#define LYRE_CLI_DRIFT_H

#include "scope.h"

typedef struct drift {
    double relative_l2, largest; /* of the differences where both elements are finite */
    int64_t worst;               /* the index of the element with the largest */
    /* The elements that are NaN or infinite on either side, and not alike on both. */
    int64_t non_finite, first_non_finite;
} drift;

/* The tensors have one shape, and any types. */
drift drift_measure(const lyre_tensor *found, const lyre_tensor *expected);

#endif
