/* Colour for the words that give a verdict. */
#include "colour.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool wants_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(refusal && *refusal) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

coloured_word colour_for(FILE *stream, colour colour, const char *word)
{
    coloured_word result;
    if (wants_colour(stream))
        snprintf(result.text, sizeof result.text, "\033[1;%dm%s\033[0m", colour, word);
    else
        snprintf(result.text, sizeof result.text, "%s", word);
    return result;
}
