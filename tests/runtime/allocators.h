/* Counts the core's allocations, and makes them fail. The linker sends its calls here. Starting a
 * thread counts as an allocation. */
#ifndef LYRE_TESTS_ALLOCATORS_H
#define LYRE_TESTS_ALLOCATORS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct allocator_state {
    atomic_long calls;
    atomic_size_t bytes; /* that those asked the system for */
    atomic_long held_blocks, held_pages, held_threads;

    /* Counting `calls` from 1, these two and all between them fail. */
    long first_failure, last_failure;
    bool within_arenas; /* each piece of an arena is a call too */
} allocator_state;

extern allocator_state allocators;

#endif
