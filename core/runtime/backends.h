/* The process's backends, by name. */
#ifndef LYRE_RUNTIME_BACKENDS_H
#define LYRE_RUNTIME_BACKENDS_H

#include <lyre/backend.h>

/* NULL stands for "auto". The tables found have every field that this library knows. */
lyre_status backend_find(const char *name, const lyre_backend **found, lyre_error *error);

#endif
