/* The ONNX importer. */
#ifndef LYRE_ONNX_ONNX_H
#define LYRE_ONNX_ONNX_H

#include "graph/network.h"

/* Each fills in a zeroed network, which the caller frees even on failure. External data is looked
 * for in `data_folder`, or if that is NULL, beside the file. */

lyre_status onnx_load_file(network *network, const char *path, const char *data_folder,
                           lyre_error *error);

lyre_status onnx_load_memory(network *network, const void *bytes, size_t size,
                             const char *data_folder, lyre_error *error);

#endif
