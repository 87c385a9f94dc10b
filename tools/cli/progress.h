/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef LYRE_CLI_PROGRESS_H
#define LYRE_CLI_PROGRESS_H

#include "common.h"

void progress_show(const char *activity, size_t done, size_t total, const char *unit);

/* Erases the bar if there is one, as must be done before anything else is printed. */
void progress_clear(void);

#endif
