/* From a ModelProto to an onnx_model. */
#include "base/error.h"
#include "base/half.h"
#include "base/table.h"
#include "onnx/fields.h"
#include "onnx/model.h"
#include "onnx/operator.h"

#include <inttypes.h>
#include <string.h>

enum {
    OLDEST_OPSET = 7
};

typedef struct parser {
    const onnx_source *source;
    job *job;
    onnx_model *model;
    table values; /* onnx_value by name */
} parser;

static bool is_default_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* ---- Names ---------------------------------------------------------------------------------- */

static onnx_value *find_value(parser *p, const char *name)
{
    void **slot = table_slot(p->job, &p->values, name);
    if (!*slot) {
        onnx_value *added = *slot = NEW(p->job, onnx_value, 1);
        *added = (onnx_value){.name = name, .index = p->model->value_count++};
    }
    return *slot;
}

static onnx_value *define(parser *p, onnx_value *named)
{
    if (named->defined)
        job_fail(p->job, LYRE_ERROR_FORMAT, "the tensor '%s' is defined twice", named->name);
    named->defined = true;
    return named;
}

static onnx_value **parse_names(parser *p, pb_message message, int number, size_t *count)
{
    onnx_value **values = NEW(p->job, onnx_value *, pb_count(message, number));
    for (pb_field field; pb_find(&message, number, &field); ++*count) {
        const char *name = pb_string(&field);
        values[*count] = *name ? find_value(p, name) : NULL;
    }
    return values;
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

/* Looks up every node's operator, and if any is missing, fails with all that are. */
static void find_operators(parser *p, pb_message graph, onnx_node *nodes)
{
    table seen = {0};
    size_t missing = 0;
    lyre_error list = {0};
    for (pb_field field; pb_find(&graph, GRAPH_NODE, &field); nodes++) {
        const char *type = pb_string_at(pb_bytes(&field), NODE_OP_TYPE);
        const char *domain = pb_string_at(pb_bytes(&field), NODE_DOMAIN);
        if (!is_default_domain(domain))
            type = job_format(p->job, "%s.%s", domain, type);
        void **first_use = table_slot(p->job, &seen, type);
        nodes->op = *first_use ? ((onnx_node *)*first_use)->op : onnx_find_operator(type);
        if (!nodes->op && !*first_use)
            error_append(&list, "%s%s", missing++ ? ", " : "", type);
        *first_use = nodes;
    }
    if (missing)
        job_fail(p->job, LYRE_ERROR_UNSUPPORTED, "%zu operator%s not supported: %s", missing,
                 missing == 1 ? " is" : "s are", list.message);
}

static void parse_attribute(parser *p, pb_message message, onnx_attribute *attribute)
{
    attribute->name = pb_string_at(message, ATTRIBUTE_NAME);
    attribute->text = pb_string_at(message, ATTRIBUTE_STRING);
    if (pb_count(message, ATTRIBUTE_TENSOR))
        attribute->tensor = onnx_parse_weight(p->source, pb_bytes_at(message, ATTRIBUTE_TENSOR));

    int number = pb_count(message, ATTRIBUTE_INTS) ? ATTRIBUTE_INTS : ATTRIBUTE_INT;
    pb_numbers integers = pb_repeated(message, number, PB_VARINT);
    attribute->integers = NEW(p->job, int64_t, pb_count_numbers(integers));
    for (uint64_t bits; pb_next_number(&integers, &bits);)
        attribute->integers[attribute->integer_count++] = (int64_t)bits;

    number = pb_count(message, ATTRIBUTE_FLOATS) ? ATTRIBUTE_FLOATS : ATTRIBUTE_FLOAT;
    pb_numbers reals = pb_repeated(message, number, PB_FIXED32);
    attribute->reals = NEW(p->job, float, pb_count_numbers(reals));
    for (uint64_t bits; pb_next_number(&reals, &bits);)
        attribute->reals[attribute->real_count++] = float_from_bits((uint32_t)bits);
}

static void parse_node(parser *p, pb_message message, onnx_node *node)
{
    node->name = pb_string_at(message, NODE_NAME);
    node->inputs = parse_names(p, message, NODE_INPUT, &node->input_count);
    node->outputs = parse_names(p, message, NODE_OUTPUT, &node->output_count);
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        define(p, node->outputs[i])->producer = node;
        if (!*node->name)
            node->name = node->outputs[i]->name;
    }
    node->attributes = NEW(p->job, onnx_attribute, pb_count(message, NODE_ATTRIBUTE));
    for (pb_field field; pb_find(&message, NODE_ATTRIBUTE, &field);)
        parse_attribute(p, pb_bytes(&field), &node->attributes[node->attribute_count++]);
}

static void check_operands(parser *p, const onnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->defined)
            job_fail(p->job, LYRE_ERROR_FORMAT, "node '%s' (%s) reads '%s', which nothing defines",
                     node->name, node->op->name, node->inputs[i]->name);
}

/* ---- The graph ------------------------------------------------------------------------------ */

static void parse_initializers(parser *p, pb_message graph)
{
    if (pb_count(graph, GRAPH_SPARSE_INITIALIZER))
        job_fail(p->job, LYRE_ERROR_UNSUPPORTED, "sparse initializers are not supported");
    for (pb_field field; pb_find(&graph, GRAPH_INITIALIZER, &field);) {
        onnx_value *named = define(p, find_value(p, pb_string_at(pb_bytes(&field), TENSOR_NAME)));
        named->weight = onnx_parse_weight(p->source, pb_bytes(&field));
    }
}

static void parse_inputs(parser *p, pb_message graph, network *network)
{
    size_t listed = pb_count(graph, GRAPH_INPUT);
    network->inputs = NEW(p->job, lyre_port, listed);
    p->model->inputs = NEW(p->job, onnx_value *, listed);
    for (pb_field field; pb_find(&graph, GRAPH_INPUT, &field);) {
        onnx_value *named = find_value(p, pb_string_at(pb_bytes(&field), VALUE_NAME));
        if (named->weight)
            continue;
        lyre_port *port = &network->inputs[network->input_count];
        onnx_parse_port(pb_bytes(&field), port);
        if (!port->dtype)
            job_fail(p->job, LYRE_ERROR_FORMAT, "the input '%s' has no type", port->name);
        p->model->inputs[network->input_count++] = define(p, named);
    }
}

static void parse_outputs(parser *p, pb_message graph, network *network)
{
    size_t listed = pb_count(graph, GRAPH_OUTPUT);
    if (!listed)
        job_fail(p->job, LYRE_ERROR_FORMAT, "expected a graph with outputs, found none");
    network->outputs = NEW(p->job, lyre_port, listed);
    p->model->outputs = NEW(p->job, onnx_value *, listed);
    for (pb_field field; pb_find(&graph, GRAPH_OUTPUT, &field);) {
        lyre_port *port = &network->outputs[network->output_count];
        onnx_parse_port(pb_bytes(&field), port);
        onnx_value *named = p->model->outputs[network->output_count++] = find_value(p, port->name);
        if (!named->defined)
            job_fail(p->job, LYRE_ERROR_FORMAT, "nothing defines the output '%s'", port->name);
    }
}

static void parse_graph(parser *p, pb_message graph, network *network)
{
    size_t count = network->info.node_count = pb_count(graph, GRAPH_NODE);
    onnx_node *nodes = NEW(p->job, onnx_node, count);
    find_operators(p, graph, nodes);
    parse_initializers(p, graph);
    parse_inputs(p, graph, network);

    pb_message rest = graph;
    pb_field field;
    for (onnx_node *node = nodes; pb_find(&rest, GRAPH_NODE, &field); node++)
        parse_node(p, pb_bytes(&field), node);
    for (size_t i = 0; i < count; i++)
        check_operands(p, &nodes[i]);
    p->model->first = onnx_sort(p->job, nodes, count);
    parse_outputs(p, graph, network);
}

static int parse_opset(pb_message model)
{
    if (!pb_count(model, MODEL_OPSET))
        job_fail(model.job, LYRE_ERROR_FORMAT,
                 "truncated or damaged: expected an opset after the graph, found none");
    for (pb_field field; pb_find(&model, MODEL_OPSET, &field);) {
        if (!is_default_domain(pb_string_at(pb_bytes(&field), OPSET_DOMAIN)))
            continue;
        int64_t version = pb_integer_at(pb_bytes(&field), OPSET_VERSION);
        if (version < OLDEST_OPSET)
            job_fail(model.job, LYRE_ERROR_UNSUPPORTED,
                     "expected opset %d or later, found %" PRId64
                     "; onnx.version_converter can upgrade the model",
                     OLDEST_OPSET, version);
        return (int)min64(version, INT32_MAX);
    }
    return OLDEST_OPSET;
}

void onnx_parse(const onnx_source *source, pb_message message)
{
    job *job = source->job;
    network *network = source->network;
    if (!pb_count(message, MODEL_GRAPH))
        job_fail(job, LYRE_ERROR_FORMAT, "expected an ONNX model, found no graph in its %zu bytes",
                 pb_size(&message));
    parser p = {.source = source, .job = job, .model = NEW(job, onnx_model, 1)};
    p.model->opset = parse_opset(message);
    parse_graph(&p, pb_bytes_at(message, MODEL_GRAPH), network);

    const char *name = pb_string_at(message, MODEL_PRODUCER_NAME);
    const char *version = pb_string_at(message, MODEL_PRODUCER_VERSION);
    network->info.producer = *name && *version ? job_format(job, "%s %s", name, version) : name;
    network->info.format = job_format(job, "ONNX opset %d", p.model->opset);
    network->source = p.model;
    network->lower = onnx_lower;
}
