/* Finding the word that someone meant to type. */
#ifndef LYRE_CLI_SPELLING_H
#define LYRE_CLI_SPELLING_H

#include "common.h"

/* Start with only `typed` set, and offer it each valid word. */
typedef struct suggestion {
    const char *typed;
    const char *word; /* the nearest so far; NULL if none is near */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *suggestion, const char *word);

/* Adds "; did you mean 'word'?" to the message, if there is a word. */
void suggestion_append(const suggestion *suggestion, lyre_error *error);

#endif
