/* Many small allocations that are freed together. A zeroed arena is empty and ready. */
#ifndef LYRE_BASE_ARENA_H
#define LYRE_BASE_ARENA_H

#include "base/limits.h"

typedef struct arena {
    struct arena_chunk *chunks, *spares;
    char *next;
    size_t room;
    size_t total;
    limits *limits; /* that its memory counts against, or NULL */
} arena;

/* Zeroed, and aligned for any type. NULL on failure, with `error` set. */
void *arena_allocate(arena *arena, size_t bytes, lyre_error *error);

/* Empties the arena, but keeps up to `most` bytes of its memory for what is allocated next. */
void arena_reset(arena *arena, size_t most);

/* Frees everything, and leaves the arena empty. */
void arena_free(arena *arena);

#endif
