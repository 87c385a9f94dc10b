/* What was typed after the command's name. */
#ifndef LYRE_CLI_OPTIONS_H
#define LYRE_CLI_OPTIONS_H

#include "scope.h"

/* A bit for each command, so that an option can say which ones it applies to. */
typedef enum command_bit {
    FOR_RUN = 1,
    FOR_INSPECT = 2,
    FOR_BENCH = 4,
    FOR_VERIFY = 8,
    FOR_DOCTOR = 16,
    FOR_TUNE = 32,
    FOR_COMPARE = 64,
    FOR_BATCH = 128
} command_bit;

typedef struct shape_option {
    const char *name; /* NULL if it was left out */
    int rank;
    int64_t shape[LYRE_MAX_RANK];
} shape_option;

typedef struct shape_options {
    shape_option *items;
    size_t count;
    size_t capacity;
} shape_options;

typedef struct channel_values {
    int count; /* 1 for all channels alike, or 3 */
    double values[3];
} channel_values;

typedef struct image_options {
    const char *preset;
    const char *filter;
    double scale;
    double crop;
    channel_values mean;
    channel_values std;
    bool bgr;
} image_options;

typedef struct word_list {
    const char **items; /* up to a NULL, unless it is NULL itself */
    size_t count;
} word_list;

typedef struct limit_options {
    lyre_limit *items; /* up to one with no name, unless it is NULL itself */
    size_t count;
} limit_options;

typedef struct nnp_options {
    const char *executor;
    const char *network;
    word_list outputs;
    word_list parameters;
    bool test_mode;
} nnp_options;

/* An option that was not given is zero. */
typedef struct options {
    const char **operands;
    size_t operand_count;
    const char *backend;
    const char *precision;
    const char *output_folder;
    const char *labels;
    const char *raw_type;
    const char *truth;
    const char *trace;
    int batch_size;
    int device;
    int target; /* a compute capability, as 90 */
    int threads;
    int top;
    int runs;
    int time_limit;
    uint64_t device_memory_limit;
    double tolerance;
    bool resume;
    bool skip_unreadable;
    bool strict;
    bool step_by_step, unfused, no_winograd;
    bool profile;
    bool json;
    bool verbose;
    bool help;
    shape_options shapes;
    limit_options limits;
    image_options image;
    nnp_options nnp;
} options;

/* `words` ends with NULL, and must outlive the result. */
lyre_status options_parse(scope *scope, command_bit command, char **words, options *options,
                          lyre_error *error);

/* Lists the command's options on standard output. */
void options_print_help(command_bit command);

#endif
