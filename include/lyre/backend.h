/* The interface for authors of backends. Lyre's own CPU backend uses nothing else.
 *
 * A backend is a device, which owns memory and streams, and providers, which turn the nodes of an
 * optimized graph into kernels on that device. Shapes are concrete by then. Every table starts
 * with the ABI version that it was written for and its own size, and grows only at its end; a
 * field beyond a table's size counts as zero. */
#ifndef LYRE_BACKEND_H
#define LYRE_BACKEND_H

#include <lyre/lyre.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LYRE_BACKEND_ABI 1

/* ---- Operands ----------------------------------------------------------------------------- */

/* A strided window on a buffer. Reshaping, transposing, slicing and broadcasting only make views,
 * so no primitive does them. Strides count elements, and may be zero or negative in an input; the
 * stride of an axis of length 1 means nothing. A node's output is never empty. */
typedef struct lyre_view {
    lyre_dtype dtype; /* 0 for an optional input that is absent */
    int rank;
    int64_t shape[LYRE_MAX_RANK];
    int64_t strides[LYRE_MAX_RANK];
    int64_t offset; /* of element 0 in the buffer; kernels get pointers that include it */
    struct lyre_buffer *buffer; /* the core's own */
} lyre_view;

/* ---- Elementwise programs ----------------------------------------------------------------- */

typedef enum lyre_map_op {
    /* No arguments */
    LYRE_MAP_INPUT = 0, /* the element of the node's input number `value.integer` */
    LYRE_MAP_CONSTANT,  /* `value.real` in a floating-point type, otherwise `value.integer` */
    LYRE_MAP_RESULT,    /* first in a tail: what the node itself computed, bias included */
    /* One argument */
    LYRE_MAP_CAST = 32,
    LYRE_MAP_NEG,
    LYRE_MAP_ABS,
    LYRE_MAP_NOT,
    LYRE_MAP_IS_NAN,
    LYRE_MAP_FLOOR,
    LYRE_MAP_CEIL,
    LYRE_MAP_ROUND, /* halves to even */
    LYRE_MAP_SQRT,
    LYRE_MAP_EXP,
    LYRE_MAP_LOG,
    LYRE_MAP_SIN,
    LYRE_MAP_COS,
    LYRE_MAP_TANH,
    LYRE_MAP_ERF,
    LYRE_MAP_SIGMOID,
    LYRE_MAP_SILU,
    LYRE_MAP_GELU, /* the exact form, with erf */
    /* Two arguments of one type */
    LYRE_MAP_ADD = 128,
    LYRE_MAP_SUB,
    LYRE_MAP_MUL,
    LYRE_MAP_DIV, /* integers round toward zero, and give 0 for a divisor of 0 */
    LYRE_MAP_POW,
    LYRE_MAP_MIN, /* NaN if either argument is */
    LYRE_MAP_MAX,
    LYRE_MAP_EQUAL,
    LYRE_MAP_LESS,
    LYRE_MAP_LESS_EQUAL,
    LYRE_MAP_AND,
    LYRE_MAP_OR,
    /* Three arguments */
    LYRE_MAP_SELECT = 224 /* the second where the first is true, otherwise the third */
} lyre_map_op;

static inline int lyre_map_arity(lyre_map_op op)
{
    return (op >= LYRE_MAP_CAST) + (op >= LYRE_MAP_ADD) + (op >= LYRE_MAP_SELECT);
}

typedef union lyre_scalar {
    double real;
    int64_t integer;
} lyre_scalar;

typedef struct lyre_instruction {
    lyre_map_op op;
    lyre_dtype dtype; /* of its result */
    int args[3];      /* the indices of earlier instructions */
    lyre_scalar value;
} lyre_instruction;

#define LYRE_MAX_INSTRUCTIONS 32
#define LYRE_MAX_INPUTS 12

/* Computes one output element, as the result of its last instruction. The inputs that it reads
 * have been broadcast to the output's shape. In reduced precision, a float32 instruction may load
 * from a view of a 16-bit type, and a float32 result may go to one; a finite value then stays
 * finite. */
typedef struct lyre_program {
    int length;
    const lyre_instruction *code;
} lyre_program;

/* ---- Nodes -------------------------------------------------------------------------------- */

/* Inputs are listed in order, with the optional ones in brackets; an absent one keeps its place.
 * Strides are arbitrary unless stated. "Rows" have stride 1 along their last axis. "Pixels" are
 * rows whose other axes, taken as one, have a single positive stride. */
typedef enum lyre_op {
    /* `program` on any number of inputs. The output may be the very view that an input is. */
    LYRE_OP_MAP = 1,
    /* x(outer..., inner...) -> (outer...), where `reduce.axes` counts the inner axes. */
    LYRE_OP_REDUCE,
    /* x(outer..., n) -> int64 (outer...): the place of the least or greatest. */
    LYRE_OP_ARG_REDUCE,
    /* Rows x(outer..., n) -> rows of the same shape. */
    LYRE_OP_SOFTMAX,
    /* Rows x(outer..., n), [scale(n)], [bias(n)] -> rows: (x - mean) / sqrt(variance + epsilon). */
    LYRE_OP_NORM,
    /* data(outer..., indexed...), then per indexed axis an int32 or int64 index(outer...)
     * -> (outer...). A negative index counts from the end; one out of range is an error. */
    LYRE_OP_GATHER,
    /* a(batch..., m, k), b(batch..., k, n), [bias(n)], tail inputs -> rows (batch..., m, n). */
    LYRE_OP_MATMUL,
    /* q(batch..., m, d), k(batch..., n, d), v(batch..., n, e), [mask(batch..., m, n)]
     * -> rows (batch..., m, e): softmax(scale * q k' + mask) v. */
    LYRE_OP_ATTENTION,
    /* Pixels x(n, space..., c), w(k, window..., c / groups), [bias(k)], tail inputs
     * -> pixels (n, space..., k), with one to three spatial axes. */
    LYRE_OP_CONV,
    /* Pixels x(n, space..., c) -> pixels (n, space..., c). */
    LYRE_OP_POOL,
    /* x(outer..., n), int32 index(outer..., taps), weight(outer..., taps) -> (outer...): the
     * weighted sum of the elements at those indices, which are in range. Resizing is one for each
     * axis. */
    LYRE_OP_INTERPOLATE,
    /* data, updates(outer...), then per indexed axis an index(outer...) as for a gather -> data
     * with the updates put in. Of several for one element with no `scatter.combine`, any may win.
     */
    LYRE_OP_SCATTER
} lyre_op;

/* Where a matmul's or convolution's bias is, and where its tail's inputs start. */
#define LYRE_BIAS_INPUT 2
#define LYRE_TAIL_INPUTS 3

typedef enum lyre_reduction {
    LYRE_REDUCE_SUM,
    LYRE_REDUCE_MEAN,
    LYRE_REDUCE_PRODUCT,
    LYRE_REDUCE_MIN,
    LYRE_REDUCE_MAX
} lyre_reduction;

#define LYRE_MAX_SPATIAL 3

/* One spatial axis of a sliding window. The last window may overhang even `pad_after`. */
typedef struct lyre_window {
    int64_t size, stride, dilation, pad_before, pad_after;
} lyre_window;

typedef union lyre_attributes {
    struct {
        lyre_reduction kind;
        int axes;
        bool last; /* arg_reduce: of equal elements, take the last */
    } reduce;
    struct {
        bool log;
    } softmax;
    struct {
        double epsilon;
    } norm;
    struct {
        double scale;
        bool zero_nan; /* a row whose softmax is NaN, as a wholly masked one is, has weights of 0 */
    } attention;
    struct {
        lyre_window window[LYRE_MAX_SPATIAL];
        int64_t groups;
    } conv;
    struct {
        lyre_window window[LYRE_MAX_SPATIAL];
        lyre_reduction kind; /* MEAN or MAX */
        bool count_padding;
    } pool;
    struct {
        int8_t
            follows[LYRE_MAX_RANK]; /* for each outer axis, the data's that it moves along, or -1 */
        int8_t indexed[LYRE_MAX_RANK]; /* for each index, the data's axis */
        lyre_map_op combine; /* ADD, MUL, MIN or MAX with what is there; or 0 to replace it */
    } scatter;
} lyre_attributes;

/* The commonest tail: min(max(result + addend, low), high). No tail at all also has this form. */
typedef struct lyre_clamp {
    bool matches;
    int addend; /* the number of an input, or 0 for none */
    float low, high;
} lyre_clamp;

typedef struct lyre_node {
    lyre_op op;
    int input_count;
    int output_count;
    const lyre_view *inputs;
    const lyre_view *outputs;
    const lyre_attributes *attributes;
    lyre_program program; /* a map's work, or else a tail; of length 0 if there is none */
    uint32_t constants;   /* bit i is set if input i is the same in every run */
    lyre_clamp clamp;
} lyre_node;

/* ---- Kernels ------------------------------------------------------------------------------ */

/* One execution of a kernel. The pointers are in the device's memory. There, a view's buffer starts
 * on a multiple of 16 bytes; on the host, only elements are aligned, since buffers may be the
 * caller's. */
typedef struct lyre_launch {
    const lyre_node *node;
    const void *state;
    void *const *inputs; /* NULL where absent or derived */
    void *const *outputs;
    void *scratch; /* aligned to LYRE_ALIGNMENT, and holding nothing from earlier runs */
    void *stream;
} lyre_launch;

#define LYRE_ALIGNMENT 256

/* A prepared node. Sessions on many threads may run it at once, so `state` must not change. */
typedef struct lyre_kernel {
    const char *name;
    /* Does the work, or queues it on the stream. It must not allocate. */
    lyre_status (*run)(const lyre_launch *launch, lyre_error *error);
    void *state;
    void (*release)(void *state); /* optional */
    size_t scratch_bytes;
} lyre_kernel;

/* A constant input in the form that a kernel wants, such as packed or in another type. */
typedef struct lyre_derivation {
    int input;
    /* The bytes that name the form. Equal recipes on equal constants must give equal results, for
     * the result is made once per model and device, and shared among all plans. */
    const void *recipe;
    size_t recipe_size;
    size_t bytes;
    /* Writes the form to `result`, given element 0 of the input. Both are in host memory. */
    void (*make)(const void *context, const void *constant, void *result);
    const void *context;
} lyre_derivation;

/* What the core offers a provider while a plan is compiled. */
typedef struct lyre_compiler {
    uint32_t version, size;
    void *device; /* from the device's `open` */
    lyre_precision precision;
    int threads;
    /* Zeroed host memory that lives as long as the plan, or NULL with `error` set. */
    void *(*allocate)(struct lyre_compiler *self, size_t bytes, lyre_error *error);
    /* Finds or makes a form of one of the node's constants, in the device's memory, for as long as
     * the plan lives. The kernel then does without the input itself. */
    lyre_status (*derive)(struct lyre_compiler *self, const lyre_derivation *derivation,
                          const void **result, lyre_error *error);
    /* Rewrites views of one shape, alike, with their axes in the first one's order in memory, and
     * with as few as they can have, but at least two. */
    void (*merge_loops)(lyre_view *views, int count);

    /* The caller is preparing ahead, so a kernel may take a second to compile. Otherwise a provider
     * declines such a node and sets `hurried`, and a later prepare compiles the plan again. */
    bool patient, hurried;
    bool tune; /* time the candidates for a kernel, and remember the fastest */
} lyre_compiler;

typedef struct lyre_provider {
    uint32_t version, size;
    const char *name;
    /* NULL to claim the node; otherwise why not, in text that lives as long as the plan. A node
     * that is declined with a tail is offered again without it. */
    const char *(*decline)(lyre_compiler *compiler, const lyre_node *node);
    /* Fills in the zeroed `kernel` for a node that was claimed. The node outlives the kernel. */
    lyre_status (*prepare)(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error);
} lyre_provider;

/* ---- Devices ------------------------------------------------------------------------------ */

typedef enum lyre_direction {
    LYRE_TO_DEVICE,
    LYRE_TO_HOST
} lyre_direction;

/* A device is opened once per model, and is called from the threads of all its sessions. */
typedef struct lyre_device {
    uint32_t version, size;
    /* Writes what a person would call the device to `name`. Only "cuda" and "cudnn" get a negative
     * index, which is minus lyre_session_options.plan_for: nothing runs on such a device, and it
     * must open, allocate and upload without a driver. */
    lyre_status (*open)(int index, void **device, char *name, size_t name_size, lyre_error *error);
    void (*close)(void *device);

    /* One per session. It adopts `options->stream`, if that is set, without owning it. */
    lyre_status (*create_stream)(void *device, const lyre_session_options *options, void **stream,
                                 lyre_error *error);
    void (*destroy_stream)(void *stream);
    /* Optional: bracket a session's launches and copies, to set and restore the thread's state. */
    void (*enter)(void *stream);
    void (*leave)(void *stream);

    /* The rest are NULL for a device that computes at once, in host memory. */

    /* Aligned to LYRE_ALIGNMENT. */
    lyre_status (*allocate)(void *device, size_t bytes, void **memory, lyre_error *error);
    void (*release)(void *device, void *memory);
    /* Copies a constant to the device, and returns when any stream may read it. */
    lyre_status (*upload)(void *device, void *to, const void *from, size_t bytes,
                          lyre_error *error);
    /* Queues a copy. The core leaves the host's side alone until it has waited. */
    lyre_status (*copy)(void *stream, lyre_direction direction, void *to, const void *from,
                        size_t bytes, lyre_error *error);
    /* Returns when all queued work is done, with the first failure among it. */
    lyre_status (*wait)(void *stream, lyre_error *error);

    /* Optional. Queues a run of kernels, either by calling `launch` or by replaying what that
     * queued before under the same `key`, which covers the plan and every address. */
    lyre_status (*replay)(void *stream, uint64_t key,
                          lyre_status (*launch)(void *context, lyre_error *error), void *context,
                          lyre_error *error);
} lyre_device;

typedef struct lyre_backend {
    uint32_t version, size;
    const char *name; /* what lyre_session_options.backend calls it */
    const lyre_device *device;
    /* Asked in order, up to a NULL. What all of them decline goes to the CPU. */
    const lyre_provider *const *providers;
} lyre_backend;

/* Makes a backend available to all later sessions. Its tables must outlive the process's models. */
LYRE_API lyre_status lyre_register_backend(const lyre_backend *backend, lyre_error *error);

/* ---- Extensions --------------------------------------------------------------------------- */

/* The backend NAME may live in liblyre-NAME.so, in a folder of LYRE_EXTENSION_PATH, or if that is
 * not set, beside liblyre. It needs to link nothing of Lyre's, and it is never unloaded. */

typedef enum lyre_library {
    LYRE_LIBRARY_DRIVER,
    LYRE_LIBRARY_CUBLASLT,
    LYRE_LIBRARY_CUDNN,
    LYRE_LIBRARY_NCCL
} lyre_library;

/* What the core offers an extension, from any thread and for the life of the process. */
typedef struct lyre_host {
    uint32_t version, size;
    void (*log)(lyre_log_level level, const char *message);
    /* Loads the copy of one of NVIDIA's libraries that was found to pair, for dlsym. */
    lyre_status (*open_library)(lyre_library library, void **handle, lyre_error *error);
} lyre_host;

typedef struct lyre_extension {
    uint32_t version, size; /* `version` is checked before anything else is read */
    /* Called once. `base` is the CUDA extension's backend for the cuDNN one, and otherwise NULL. */
    lyre_status (*initialize)(const lyre_host *host, const lyre_backend *base,
                              const lyre_backend **backend, lyre_error *error);

    /* What the pairing check weighs; zero in an extension that has nothing to do with CUDA. */
    int cuda_version, cudnn_version; /* of the headers, as LYRE_VERSION_NUMBER gives them */
    const int *machine_code;         /* compute capabilities, as 90 for 9.0, up to a 0 */
    int ptx;                         /* likewise */
} lyre_extension;

/* The one name that an extension exports. */
LYRE_API extern const lyre_extension lyre_extension_table;

#ifdef __cplusplus
}
#endif

#endif
