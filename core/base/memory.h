/* Host memory for tensors. */
#ifndef LYRE_BASE_MEMORY_H
#define LYRE_BASE_MEMORY_H

#include "base/common.h"

/* Uninitialized, aligned to LYRE_ALIGNMENT, and on huge pages if it is large. NULL on failure. */
void *block_allocate(size_t bytes);

/* The same on small pages, which cost nothing until they are touched. */
void *block_allocate_sparse(size_t bytes);

/* `bytes` is what was asked for. NULL is ignored. */
void block_free(void *block, size_t bytes);

#endif
