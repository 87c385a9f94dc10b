/* A fast 64-bit hash, for tables and for recognizing data. It is not cryptographic. */
#ifndef LYRE_BASE_HASH_H
#define LYRE_BASE_HASH_H

#include "base/common.h"

/* Adds one word to a hash. For a given hash, distinct words give distinct results. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    uint64_t mixed = (hash + 0x9E3779B97F4A7C15U) ^ word;
    mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93U;
    mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93U;
    return mixed ^ (mixed >> 32);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

/* A hash to start from that differs in each process, for what a file could otherwise make collide.
 */
uint64_t hash_secret(void);

#endif
