/* Tables on standard output, with their columns lined up. */
#ifndef LYRE_CLI_LISTING_H
#define LYRE_CLI_LISTING_H

#include "scope.h"

typedef struct listing {
    scope scope;
    const char *alignments;
    const char **cells;
    size_t count;
    size_t capacity;
    bool has_titles;
} listing;

/* `alignments` has '<' or '>' for each column. `titles` has a name for each, or is NULL. */
listing listing_start(const char *alignments, const char *const *titles);

/* Adds the next cell, along each row in turn. Its text is escaped. */
void listing_add(listing *listing, const char *format, ...) PRINTF_LIKE(2);

/* Prints the rows, indented, and frees the listing. A column with nothing in it is left out. */
void listing_finish(listing *listing);

#endif
