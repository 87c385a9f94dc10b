/* Reading a protobuf file without its bulk, so that each large field can go straight from the file
 * to memory of its own. */
#ifndef LYRE_FORMAT_SKELETON_H
#define LYRE_FORMAT_SKELETON_H

#include "base/file.h"

/* The size from which a field counts as bulk. */
#define BULK_BYTES ((size_t)16 << 10)

/* Reads `file` into `image`, which has room for all of it, but may leave holes for the content of
 * large fields at `path`: field numbers from the outermost message inward, ended by 0. Malformed
 * data is read as it is, for the parser to complain of. */
lyre_status skeleton_read(const file *file, const int *path, void *image, lyre_error *error);

#endif
