/* The tuned CPU backend. */
#ifndef LYRE_CPU_CPU_H
#define LYRE_CPU_CPU_H

#include <lyre/backend.h>

extern const lyre_backend cpu_backend;

#endif
