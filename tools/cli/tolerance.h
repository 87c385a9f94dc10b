/* How near an output must be to the expected one. */
#ifndef LYRE_CLI_TOLERANCE_H
#define LYRE_CLI_TOLERANCE_H

#include "scope.h"

typedef struct tolerance {
    bool is_elementwise; /* |found - expected| <= atol + rtol * |expected| */
    double rtol;
    double atol;
    double relative_l2; /* the norm of the difference over that of the expected; or infinity */
} tolerance;

/* From a data.json, or if there is no such file, those of ONNX's own test runner. */
lyre_status tolerance_read(scope *scope, const char *path, tolerance *tolerance, lyre_error *error);

/* Fails, saying how, if the tensors differ too much. Only floats may differ at all, and an infinity
 * or a NaN matches only its like. `*relative_l2` gets the error over the finite elements. */
lyre_status tolerance_check(scope *scope, const tolerance *tolerance, const lyre_tensor *expected,
                            const lyre_tensor *found, double *relative_l2, lyre_error *error);

#endif
