/* For tests that also run on a real GPU, where LYRE_CUDA_PATH may name real libraries. */
#ifndef LYRE_TESTS_SIMULATOR_H
#define LYRE_TESTS_SIMULATOR_H

#include "base/environment.h"
#include "base/library.h"
#include "runtime/loader.h"
#include "support/testing.h"

#include <stdlib.h>

enum {
    EXIT_SKIPPED = 77 /* of a program that could test nothing, as `make gpu-check` reads it */
};

static inline bool on_simulator(void)
{
    const char *folders = environment_get("LYRE_CUDA_PATH");
    return folders && strstr(folders, "gpusim");
}

/* A function of the driver that Lyre has loaded, or NULL. */
static inline void *driver(const char *name)
{
    return library_symbol(library_open(loaded_library(LYRE_LIBRARY_DRIVER), LOAD_LAZY), name);
}

/* What gpusim.h says of gpusim_calls and gpusim_fail. */
static inline long calls(const char *name)
{
    return ((long (*)(const char *))driver("gpusim_calls"))(name);
}

static inline void plant(const char *failure)
{
    ((void (*)(const char *))driver("gpusim_fail"))(failure);
}

/* Sets one of the simulator's variables, or with "" unsets it. Under Wine the simulator has an
 * environment of its own, which the DLL that GPUSIM_FORWARDER names can reach. */
static inline void simulate(const char *name, const char *value)
{
    environment_set(name, value);
    const char *forwarder = environment_get("GPUSIM_FORWARDER");
    if (forwarder)
        ((int (*)(const char *, const char *, int))library_symbol(library_open(forwarder, LOAD_NOW),
                                                                  "gpusim_setenv"))(name, value, 1);
}

static inline void skip_on_a_gpu(void)
{
    if (!on_simulator())
        skip();
}

#endif
