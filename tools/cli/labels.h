/* The names of a model's classes. */
#ifndef LYRE_CLI_LABELS_H
#define LYRE_CLI_LABELS_H

#include "scope.h"

typedef struct labels {
    const char *path;
    const char **names;
    size_t count;
} labels;

/* Reads a name from each line that is not blank. */
lyre_status labels_read(scope *scope, const char *path, labels *labels, lyre_error *error);

#endif
