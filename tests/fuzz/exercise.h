/* Using a model as a program would, whatever it holds. */
#ifndef LYRE_TESTS_FUZZ_EXERCISE_H
#define LYRE_TESTS_FUZZ_EXERCISE_H

#include <lyre/lyre.h>

/* A model beyond these would be slow, and no more likely to find a fault. */
extern const lyre_model_options with_low_limits;

/* Whether a call succeeded. One that did not must have said why. */
bool succeeded(lyre_status status, const lyre_error *error);

/* Reads all that the model says of itself. */
void exercise_description(const lyre_model *model);

/* Plans and runs on the CPU with made-up inputs, unless they would be large. */
void exercise_session(lyre_model *model);

#endif
