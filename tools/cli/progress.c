/* A progress bar on standard error. */
#include "progress.h"

#include <stdio.h>
#include <unistd.h>

static int columns_drawn;

void progress_show(const char *activity, size_t done, size_t total, const char *unit)
{
    static const char full[] = "##############################";
    const int width = sizeof full - 1;
    if (total && isatty(STDERR_FILENO))
        columns_drawn = fprintf(stderr, "\r%s [%-*.*s] %zu/%zu %s", activity, width,
                                (int)(width * done / total), full, done, total, unit);
}

void progress_clear(void)
{
    if (columns_drawn > 0)
        fprintf(stderr, "\r%*s\r", columns_drawn - 1, "");
    columns_drawn = 0;
}
