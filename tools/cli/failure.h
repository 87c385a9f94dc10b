/* The program's own failures, which travel as the library's do: a status and a lyre_error. */
#ifndef LYRE_CLI_FAILURE_H
#define LYRE_CLI_FAILURE_H

#include "common.h"

void failure_write(lyre_error *error, lyre_status status, const char *format, ...) PRINTF_LIKE(3);

/* Writes the error and yields its status, in a way that static analysis can follow. */
#define fail(error, status, ...) (failure_write(error, status, __VA_ARGS__), (status))

/* The command was typed wrongly, which is exit status 2. */
#define misuse(error, ...) fail(error, LYRE_ERROR_ARGUMENT, __VA_ARGS__)

void failure_append(lyre_error *error, const char *format, ...) PRINTF_LIKE(2);

/* If `status` is a failure, makes its message "place: message". Returns `status`. */
static inline lyre_status failure_at(const char *place, lyre_status status, lyre_error *error)
{
    if (status) {
        lyre_error inner = *error;
        failure_write(error, status, "%s: %s", place, inner.message);
    }
    return status;
}

#endif
