/* A node's bias and tail. */
#include "cpu/tail.h"

#include "cpu/loops.h"

#include <math.h>

static bool to_matrices(const view *v, int64_t groups, view *matrices)
{
    *matrices = *v;
    if (!groups)
        return true;
    int64_t shape[] = {shape_elements(v->rank - 1, v->shape), groups, view_length(v, 1) / groups};
    if (!view_reshape(v, 3, shape, matrices))
        return false;
    *matrices = view_move_axis(matrices, 1, 0);
    return true;
}

static bool has_bias_slot(const lyre_node *node)
{
    return node->input_count > LYRE_BIAS_INPUT;
}

const char *tail_decline(const lyre_node *node, int64_t groups)
{
    view matrices;
    for (int i = LYRE_TAIL_INPUTS; i < node->input_count; i++)
        if (!to_matrices(&node->inputs[i], groups, &matrices))
            return "a tail operand whose pixels are not evenly spaced";
    if (has_bias_slot(node) && decline_vector(node, LYRE_BIAS_INPUT))
        return decline_vector(node, LYRE_BIAS_INPUT);
    return node->program.length ? decline_program(&node->program) : NULL;
}

/* If `*at` is `op` with an argument of the kind `leaf`, returns that, and moves on to the other. */
static const lyre_instruction *peel(const lyre_instruction *code, const lyre_instruction **at,
                                    lyre_map_op op, lyre_map_op leaf)
{
    for (int i = 0; i < 2 && (*at)->op == op; i++) {
        const lyre_instruction *argument = &code[(*at)->args[i]];
        if (argument->op == leaf) {
            *at = &code[(*at)->args[1 - i]];
            return argument;
        }
    }
    return NULL;
}

/* min(max(result + addend, low), high), with any part left out. */
static bool match_simple(tail *tail, const lyre_program *program)
{
    const lyre_instruction *at = &program->code[program->length - 1];
    const lyre_instruction *high = peel(program->code, &at, LYRE_MAP_MIN, LYRE_MAP_CONSTANT);
    const lyre_instruction *low = peel(program->code, &at, LYRE_MAP_MAX, LYRE_MAP_CONSTANT);
    const lyre_instruction *addend = peel(program->code, &at, LYRE_MAP_ADD, LYRE_MAP_INPUT);
    if (at->op != LYRE_MAP_RESULT || (high && isnan(high->value.real)) ||
        (low && isnan(low->value.real)) ||
        (addend && !view_is_rows(&tail->inputs[addend->value.integer])))
        return false;
    tail->high = high ? (float)high->value.real : INFINITY;
    tail->low = low ? (float)low->value.real : -INFINITY;
    tail->addend = addend ? (int)addend->value.integer : 0;
    return true;
}

lyre_status tail_prepare(tail *tail, lyre_compiler *compiler, const lyre_node *node, int64_t groups,
                         lyre_error *error)
{
    *tail = (struct tail){.simd = simd_of(compiler), .low = -INFINITY, .high = INFINITY};
    to_matrices(node->outputs, groups, &tail->output);
    tail->bias_per_batch = groups ? view_length(&tail->output, 1) : 0;
    if (node->program.length) {
        tail->inputs = compiler->allocate(compiler, node->input_count * sizeof(view), error);
        if (!tail->inputs)
            return LYRE_ERROR_MEMORY;
        for (int i = LYRE_TAIL_INPUTS; i < node->input_count; i++)
            to_matrices(&node->inputs[i], groups, &tail->inputs[i]);
        tail->interpreted = !match_simple(tail, &node->program);
    }
    return has_bias_slot(node) ? prepare_vector(compiler, node, LYRE_BIAS_INPUT, &tail->bias, error)
                               : LYRE_OK;
}

static sheet block_of(const view *v, void *data, const block *block)
{
    return sheet_of(v, data, block->batch, block->row, block->column);
}

destination tail_destination(const tail *tail, const lyre_launch *launch, const block *block)
{
    sheet y = block_of(&tail->output, launch->outputs[0], block);
    destination to = {.y = y.data, .stride = y.row_stride, .low = tail->low, .high = tail->high};
    if (has_bias_slot(launch->node) && launch->node->inputs[LYRE_BIAS_INPUT].dtype)
        to.bias = vector_of(launch, LYRE_BIAS_INPUT, tail->bias) +
                  block->batch * tail->bias_per_batch + block->column;
    if (tail->addend) {
        sheet addend = block_of(&tail->inputs[tail->addend], launch->inputs[tail->addend], block);
        to.addend = addend.data;
        to.addend_stride = addend.row_stride;
    }
    return to;
}

void tail_finish(const tail *tail, const lyre_launch *launch, const block *block)
{
    if (!tail->interpreted)
        return;
    sheet inputs[LYRE_MAX_INPUTS];
    for (int i = LYRE_TAIL_INPUTS; i < launch->node->input_count; i++)
        inputs[i] = block_of(&tail->inputs[i], launch->inputs[i], block);
    sheet y = block_of(&tail->output, launch->outputs[0], block);
    tail->simd->evaluate(&launch->node->program, inputs, &y, block->rows, block->columns);
}
