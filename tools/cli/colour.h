/* Colour for the words that give a verdict. */
#ifndef LYRE_CLI_COLOUR_H
#define LYRE_CLI_COLOUR_H

#include <stdio.h>

/* A terminal's own numbers. */
typedef enum colour {
    COLOUR_RED = 31,
    COLOUR_GREEN = 32,
    COLOUR_YELLOW = 33,
    COLOUR_CYAN = 36
} colour;

typedef struct coloured_word {
    char text[32];
} coloured_word;

/* The word as `stream` should get it: plain, unless that is a terminal whose user wants colour. */
coloured_word colour_for(FILE *stream, colour colour, const char *word);

#endif
