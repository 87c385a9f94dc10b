/* The kinds of value that options take. */
#ifndef LYRE_CLI_OPTION_VALUES_H
#define LYRE_CLI_OPTION_VALUES_H

#include "scope.h"

typedef struct value_kind {
    const char *expected; /* completes "expected ..." */
    bool (*parse)(scope *scope, const char *text, void *field);
} value_kind;

/* Beside each is the type of the field that it fills. */
extern const value_kind value_path;     /* const char * */
extern const value_kind value_name;     /* const char * */
extern const value_kind value_index;    /* int */
extern const value_kind value_count;    /* int */
extern const value_kind value_target;   /* int */
extern const value_kind value_positive; /* double */
extern const value_kind value_scale;    /* double */
extern const value_kind value_fraction; /* double */
extern const value_kind value_size;     /* uint64_t */
extern const value_kind value_means;    /* channel_values */
extern const value_kind value_divisors; /* channel_values */
extern const value_kind value_shape;    /* shape_options, which it adds to */
extern const value_kind value_limit;    /* limit_options, which it adds to */
extern const value_kind value_paths;    /* word_list, which it adds one to */
extern const value_kind value_names;    /* word_list, which it adds to */

#endif
