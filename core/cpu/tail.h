/* What happens to a node's sums on their way out: its bias and its tail. A residual and a clamp are
 * done in registers; any other program runs on each block while that is still in cache.
 *
 * Results are seen as (batch..., m, n). For a window that is (groups, pixels, channels). */
#ifndef LYRE_CPU_TAIL_H
#define LYRE_CPU_TAIL_H

#include "cpu/provider.h"

typedef struct tail {
    const simd_kernels *simd;
    view output;
    view *inputs; /* by the node's numbering, for those that the program reads */
    const float *bias;
    int64_t bias_per_batch;

    bool interpreted;
    activation activation; /* in place of the interpreter */
    lyre_clamp clamp;      /* what is done in registers */
} tail;

typedef struct block {
    int64_t batch, row, column;
    int64_t rows, columns;
} block;

/* `groups` is 0 for a matmul, whose result has the right form already. */
const char *tail_decline(const lyre_node *node, int64_t groups);
lyre_status tail_prepare(tail *tail, lyre_compiler *compiler, const lyre_node *node, int64_t groups,
                         lyre_error *error);

/* Of kind ACTIVATION_NONE if the tail is anything else. */
activation match_activation(const lyre_program *program);

/* Where a block's sums go, and then what is left to do once they are there. */
destination tail_destination(const tail *tail, const lyre_launch *launch, const block *block);
void tail_finish(const tail *tail, const lyre_launch *launch, const block *block,
                 const destination *to);

#endif
