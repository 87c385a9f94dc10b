/* Running another program for an answer. */
#ifndef LYRE_BASE_PROCESS_H
#define LYRE_BASE_PROCESS_H

#include "base/common.h"

/* The descriptor to which the child writes its answer. */
#define ANSWER_DESCRIPTOR 3

typedef enum process_outcome {
    PROCESS_ANSWERED,
    PROCESS_NOT_STARTED,
    PROCESS_FAILED
} process_outcome;

typedef struct process {
    const char *const *words; /* the program's path, and its arguments up to a NULL */
    double seconds;           /* after which it is killed */
    void *answer;             /* must be written whole */
    size_t answer_size;
    char failure[400]; /* how it ended if it gave none, with the last that it printed */
} process;

process_outcome process_run(process *process);

#endif
