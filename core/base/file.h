/* Reading parts of files. */
#ifndef LYRE_BASE_FILE_H
#define LYRE_BASE_FILE_H

#include "base/common.h"

typedef struct file {
    const char *path; /* the caller's string, for messages */
    int descriptor;
    size_t size;
} file;

/* Opens a regular file. */
lyre_status file_open(file *file, const char *path, lyre_error *error);

/* Reads exactly `bytes`. Any number of threads may read one file. */
lyre_status file_read(const file *file, size_t offset, void *to, size_t bytes, lyre_error *error);

void file_close(file *file);

#endif
