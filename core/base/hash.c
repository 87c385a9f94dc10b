/* Hashing a run of bytes. */
#include "base/hash.h"

#include <string.h>

enum {
    LANES = 8 /* independent chains, to hide the multiplier's latency on large weights */
};

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const char *next = data;
    hash = hash_word(hash, size);

    uint64_t words[LANES];
    const size_t stripe = sizeof words;
    if (size >= stripe) {
        uint64_t lanes[LANES] = {0};
        for (; size >= stripe; size -= stripe, next += stripe) {
            memcpy(words, next, stripe);
            for (int i = 0; i < LANES; i++)
                lanes[i] = hash_word(lanes[i], words[i]);
        }
        for (int i = 0; i < LANES; i++)
            hash = hash_word(hash, lanes[i]);
    }
    while (size) {
        uint64_t word = 0;
        size_t part = size < sizeof word ? size : sizeof word;
        memcpy(&word, next, part);
        hash = hash_word(hash, word);
        next += part;
        size -= part;
    }
    return hash;
}
