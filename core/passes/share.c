/* Computing once what an exporter wrote out several times. */
#include "passes/passes.h"

static bool same_work(const node *a, const node *b)
{
    bool same = a->input_count == b->input_count && a->program.length == b->program.length &&
                a->output.dtype == b->output.dtype && view_same_geometry(&a->output, &b->output);
    for (int i = 0; same && i < a->input_count; i++)
        same = view_equal(&a->inputs[i], &b->inputs[i]);
    for (int i = 0; same && i < a->program.length; i++)
        same = same_instruction(&a->program.code[i], &b->program.code[i]);
    return same;
}

void share_maps(graph *g, node *n)
{
    (void)g;
    for (view *input = n->inputs; input < n->inputs + n->input_count; input++)
        if (input->buffer && input->buffer->same_as)
            input->buffer = input->buffer->same_as;
    if (n->op != LYRE_OP_MAP || !n->input_count || !n->inputs->buffer ||
        n->output.buffer->kind != BUFFER_TEMPORARY)
        return;
    node **first = &n->inputs->buffer->first_map;
    if (!*first)
        *first = n;
    else if (same_work(*first, n))
        n->output.buffer->same_as = (*first)->output.buffer;
}
