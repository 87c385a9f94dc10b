/* Writing the caller's lyre_error. Every function here accepts NULL for it. */
#ifndef LYRE_BASE_ERROR_H
#define LYRE_BASE_ERROR_H

#include "base/common.h"

#include <stdarg.h>

void error_write(lyre_error *error, lyre_status status, const char *format, ...) PRINTF_LIKE(3);
void error_write_list(lyre_error *error, lyre_status status, const char *format, va_list args);

/* Writes the error and yields its status, in a way that static analysis can follow. */
#define fail(error, status, ...) (error_write(error, status, __VA_ARGS__), (status))

#define fail_memory(error, bytes) \
    fail(error, LYRE_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", (size_t)(bytes))

#define fail_cancelled(error) fail(error, LYRE_ERROR_CANCELLED, "the session was cancelled")

/* Adds context to a message on its way out. A message that outgrows its buffer ends in "...". */
void error_prepend(lyre_error *error, const char *format, ...) PRINTF_LIKE(2);
void error_append(lyre_error *error, const char *format, ...) PRINTF_LIKE(2);

#endif
