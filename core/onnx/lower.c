/* From an onnx_model to a graph. */
#include "base/error.h"
#include "onnx/operator.h"

static void lower_node(void *context)
{
    const call *c = context;
    const onnx_node *node = c->node;
    for (size_t i = 0; i < node->input_count; i++) {
        const onnx_value *named = node->inputs[i];
        if (named && named->weight && !c->values[named->index])
            c->values[named->index] = build_weight(c->g, named->weight);
    }
    set_output(c, 0, node->op->lower(c));
    for (size_t i = 1; i < node->output_count; i++)
        if (wants_output(c, i) && !c->values[node->outputs[i]->index])
            call_unsupported(c, "its output number %zu, '%s', is not supported", i,
                             node->outputs[i]->name);
}

void onnx_lower(const network *network, graph *g, const value *inputs, value *outputs)
{
    const onnx_model *model = network->source;
    value *values = NEW(g->job, value, model->value_count);
    for (size_t i = 0; i < network->input_count; i++)
        values[model->inputs[i]->index] = inputs[i];

    for (const onnx_node *node = model->first; node; node = node->next) {
        call c = {g, node, model->opset, node->op->variant, values};
        g->origin = node->name;
        lyre_status status = job_run(g->job, lower_node, &c);
        if (status)
            error_prepend(g->job->error, "node '%s' (%s): ", node->name, node->op->name);
        job_check(g->job, status);
    }

    for (size_t i = 0; i < network->output_count; i++) {
        const onnx_value *named = model->outputs[i];
        outputs[i] = named->weight ? build_weight(g, named->weight) : values[named->index];
    }
}
