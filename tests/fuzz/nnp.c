/* Fuzzes the NNP importer, whose lowering runs only when a model is planned. An archive's checksums
 * would stop nearly every mutation, so an input may also be the loose pieces: a network's text, a
 * zero byte, and its parameters in protobuf. */
#include "exercise.h"
#include "format/zip.h"
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = bytes + size;
    const uint8_t *zero = is_zip(bytes, size) ? NULL : memchr(bytes, 0, size);
    const uint8_t *parameters = zero ? zero + 1 : end;
    fuzz_save("parameter.protobuf", parameters, end - parameters);
    const char *path = fuzz_save("network.nntxt", bytes, (zero ? zero : end) - bytes);

    lyre_model *model;
    lyre_error error;
    if (succeeded(lyre_model_load_with(path, &with_low_limits, &model, &error), &error)) {
        exercise_description(model);
        exercise_session(model);
    }
    lyre_model_free(model);
    return 0;
}
