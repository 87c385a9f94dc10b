/* Fuzzes loading, planning and running together. */
#include "exercise.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    lyre_model *model;
    lyre_error error;
    if (succeeded(lyre_model_load_memory(bytes, size, &with_low_limits, &model, &error), &error))
        exercise_session(model);
    lyre_model_free(model);
    return 0;
}
