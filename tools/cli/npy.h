/* NumPy's .npy files. */
#ifndef LYRE_CLI_NPY_H
#define LYRE_CLI_NPY_H

#include "scope.h"

bool npy_recognizes(span file);

/* Gives a row-major tensor in this machine's byte order, however the file lays it out. */
lyre_status npy_decode(scope *scope, span file, lyre_tensor *tensor, lyre_error *error);

/* NumPy has no bfloat16, so that type is saved as float32. */
lyre_status npy_save(const char *path, const lyre_tensor *tensor, lyre_error *error);

#endif
