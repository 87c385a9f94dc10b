/* Structs that state their own size, and so may be older or newer than this library's. */
#ifndef LYRE_RUNTIME_SIZED_H
#define LYRE_RUNTIME_SIZED_H

#include "base/error.h"

#include <string.h>

/* Copies the fields that both sides know onto a zeroed struct. */
#define COPY_SIZED(to, from) \
    memcpy(to, from, (from)->size < sizeof *(to) ? (from)->size : sizeof *(to))

/* The same for options, which may be NULL, and of which none that is set may be unknown. */
static inline lyre_status read_options(void *to, size_t size, const void *given, const char *type,
                                       lyre_error *error)
{
    if (!given)
        return LYRE_OK;
    size_t stated = *(const size_t *)given;
    if (stated < sizeof stated || stated > 4096)
        return fail(error, LYRE_ERROR_ARGUMENT,
                    "expected sizeof(%s) in the options' size, found %zu", type, stated);
    for (size_t i = size; i < stated; i++)
        if (((const char *)given)[i])
            return fail(error, LYRE_ERROR_ARGUMENT,
                        "%s sets an option that is newer than this Lyre " LYRE_VERSION, type);
    memcpy(to, given, stated < size ? stated : size);
    return LYRE_OK;
}

#endif
