/* Finding the word that someone meant to type. */
#include "spelling.h"

#include "failure.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_WORD = 40
};

static bool same_letter(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_WORD);
    size_t b_length = strnlen(b, LONGEST_WORD);
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0}; /* between prefixes of those lengths */
    for (size_t i = 0; i <= LONGEST_WORD; i++)
        edits[i][0] = edits[0][i] = i;

    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = smaller(edits[i - 1][j], edits[i][j - 1]) + 1;
            best = smaller(best, edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_length][b_length];
}

void suggestion_offer(suggestion *suggestion, const char *word)
{
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-");
    const char *bare = word + strspn(word, "-");
    size_t shorter = smaller(strlen(typed), strlen(bare));
    bool is_first_word = !strncmp(typed, bare, strlen(typed)) && bare[strlen(typed)] == '-';
    size_t distance = is_first_word ? 0 : edit_distance(typed, bare);

    bool is_near = distance <= (shorter + 1) / 3;
    bool shares_start = shorter >= 3 && !strncmp(typed, bare, shorter); /* "benchmark", "prec" */
    if ((is_near || shares_start) && (!suggestion->word || distance < suggestion->distance)) {
        suggestion->word = word;
        suggestion->distance = distance;
    }
}

void suggestion_append(const suggestion *suggestion, lyre_error *error)
{
    if (suggestion->word)
        failure_append(error, "; did you mean '%s'?", suggestion->word);
}
