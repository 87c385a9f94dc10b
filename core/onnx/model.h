/* A parsed ONNX model. Names are resolved and nodes are in order, so lowering it for new shapes is
 * one pass with no searching. All of it lives in the network's arena. */
#ifndef LYRE_ONNX_MODEL_H
#define LYRE_ONNX_MODEL_H

#include "format/protobuf.h"
#include "graph/network.h"

/* A named tensor of the graph. */
typedef struct onnx_value {
    const char *name;
    size_t index;
    weight *weight;             /* of an initializer */
    struct onnx_node *producer; /* NULL for an input or an initializer */
    bool defined;
} onnx_value;

/* A single number is a list of one. */
typedef struct onnx_attribute {
    const char *name;
    size_t integer_count, real_count;
    int64_t *integers;
    float *reals;
    const char *text;
    weight *tensor;
} onnx_attribute;

typedef struct onnx_node {
    struct onnx_node *next; /* in an order in which they can run */
    const char *name;       /* its own, or else its first output's */
    const struct onnx_operator *op;
    size_t input_count, output_count, attribute_count;
    onnx_value **inputs, **outputs; /* NULL where absent */
    onnx_attribute *attributes;
} onnx_node;

typedef struct onnx_model {
    int opset;
    size_t value_count;
    onnx_value **inputs, **outputs; /* one for each port */
    onnx_node *first;
} onnx_model;

/* Where a model's bytes came from. */
typedef struct onnx_source {
    job *job;
    network *network;
    const file *file;        /* NULL if from memory; otherwise bulk data is read from here */
    const char *data_folder; /* NULL if there is none */
} onnx_source;

/* Fills in the source's network from a ModelProto. */
void onnx_parse(const onnx_source *source, pb_message message);

/* Fills in a port from a ValueInfoProto. */
void onnx_parse_port(pb_message message, lyre_port *port);

/* Adds a TensorProto to the network's weights. */
weight *onnx_parse_weight(const onnx_source *source, pb_message message);

/* Fails unless Lyre has this TensorProto.DataType. */
lyre_dtype onnx_dtype(job *job, int64_t code, const char *owner);

/* Links `nodes` so that each follows those it reads from, and returns the first. */
onnx_node *onnx_sort(job *job, onnx_node *nodes, size_t count);

/* The network's `lower`. */
void onnx_lower(const network *network, graph *g, const value *inputs, value *outputs);

#endif
