/* Tables on standard output, with their columns lined up. */
#include "listing.h"

#include "text.h"

#include <stdio.h>
#include <string.h>

/* A longer cell pushes its own row along, so that one long name does not widen them all. */
enum {
    WIDEST_COLUMN = 48
};

listing listing_start(const char *alignments, const char *const *titles)
{
    listing listing = {.alignments = alignments, .has_titles = titles != NULL};
    for (size_t column = 0; titles && alignments[column]; column++)
        listing_add(&listing, "%s", titles[column]);
    return listing;
}

void listing_add(listing *listing, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = scope_format_list(&listing->scope, format, args);
    va_end(args);

    listing->cells = (const char **)scope_grow(&listing->scope, (void *)listing->cells,
                                               listing->count, &listing->capacity, sizeof(char *));
    listing->cells[listing->count++] = text_escape(&listing->scope, text);
}

/* 0 if there is nothing under the title. */
static int column_width(const listing *listing, size_t column)
{
    size_t column_count = strlen(listing->alignments);
    int widest = 0;
    bool is_used = false;
    for (size_t i = column; i < listing->count; i += column_count) {
        int width = text_width(listing->cells[i]);
        widest = width > widest ? width : widest;
        is_used |= width > 0 && (i > column || !listing->has_titles);
    }
    return !is_used ? 0 : widest < WIDEST_COLUMN ? widest : WIDEST_COLUMN;
}

static void print_row(const char *alignments, const int *widths, const char **cells)
{
    int owed = 0; /* spaces wait for the next text, so that none end a line */
    for (size_t column = 0; alignments[column]; column++) {
        if (!widths[column])
            continue;
        int width = text_width(cells[column]);
        int padding = width < widths[column] ? widths[column] - width : 0;
        owed += 2 + (alignments[column] == '>' ? padding : 0);
        if (width) {
            printf("%*s%s", owed, "", cells[column]);
            owed = 0;
        }
        owed += alignments[column] == '<' ? padding : 0;
    }
    putchar('\n');
}

void listing_finish(listing *listing)
{
    size_t column_count = strlen(listing->alignments);
    int *widths = scope_allocate(&listing->scope, column_count, sizeof *widths);
    for (size_t column = 0; column < column_count; column++)
        widths[column] = column_width(listing, column);

    bool has_rows = listing->count > (listing->has_titles ? column_count : 0);
    for (size_t i = 0; has_rows && i + column_count <= listing->count; i += column_count)
        print_row(listing->alignments, widths, listing->cells + i);
    scope_free(&listing->scope);
}
