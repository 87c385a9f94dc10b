/* Arranging the loops over several operands of one shape. */
#ifndef LYRE_CPU_LOOPS_H
#define LYRE_CPU_LOOPS_H

#include "cpu/simd.h"
#include "graph/view.h"

/* Rewrites the views, alike, with their axes in the first one's order in memory and with as few as
 * they can have, but at least two. */
void merge_loops(view *views, int count);

/* The last two axes of an operand from [row, column] on, at the place `outer` in the others. */
sheet sheet_of(const view *v, void *data, int64_t outer, int64_t row, int64_t column);

#endif
