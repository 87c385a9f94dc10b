/* Writing a lyre_error. A message that outgrows its buffer ends in "...". */
#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_list(lyre_error *error, const char *format, va_list args)
{
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - used;
    if ((size_t)vsnprintf(error->message + used, room, format, args) >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
}

void failure_write(lyre_error *error, lyre_status status, const char *format, ...)
{
    error->status = status;
    error->message[0] = '\0';
    va_list args;
    va_start(args, format);
    append_list(error, format, args);
    va_end(args);
}

void failure_append(lyre_error *error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_list(error, format, args);
    va_end(args);
}
