/* Taking small pieces from text that need not be terminated. Each function first skips blanks,
 * and says whether it found its piece. */
#ifndef LYRE_CLI_SCANNER_H
#define LYRE_CLI_SCANNER_H

#include "common.h"

typedef struct scanner {
    const uint8_t *at;
    const uint8_t *end;
} scanner;

scanner scanner_of(span text);
scanner scanner_of_string(const char *text);

bool scan_end(scanner *scanner);
bool scan_word(scanner *scanner, const char *word);

/* Decimal digits with no sign, for a number that int64_t holds. */
bool scan_count(scanner *scanner, int64_t *count);

/* A finite number, as C spells it. */
bool scan_real(scanner *scanner, double *real);

/* A string in either kind of quotes. `content` gets what is between them, cut to fit, with
 * backslashes dropped. */
bool scan_quoted(scanner *scanner, char *content, size_t size);

#endif
