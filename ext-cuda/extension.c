/* The CUDA extension's tables. */
#include "provider.h"

/* The kernels for every GPU that the build named, in one image. */
__asm__(".pushsection .nv_fatbin, \"a\"\n"
        ".balign 16\n"
        ".globl kernel_fatbin\n"
        ".hidden kernel_fatbin\n"
        "kernel_fatbin: .incbin \"" FATBIN "\"\n"
        ".popsection");

static const lyre_host *host;

static const method *method_for(const lyre_node *node)
{
    static const method *const methods[] = {[LYRE_OP_MAP] = &cuda_map,
                                            [LYRE_OP_REDUCE] = &cuda_reduce,
                                            [LYRE_OP_ARG_REDUCE] = &cuda_reduce,
                                            [LYRE_OP_SOFTMAX] = &cuda_rows,
                                            [LYRE_OP_NORM] = &cuda_rows,
                                            [LYRE_OP_GATHER] = &cuda_gather,
                                            [LYRE_OP_MATMUL] = &cuda_matmul,
                                            [LYRE_OP_ATTENTION] = &cuda_attention,
                                            [LYRE_OP_CONV] = &cuda_conv,
                                            [LYRE_OP_POOL] = &cuda_window,
                                            [LYRE_OP_INTERPOLATE] = &cuda_interpolate,
                                            [LYRE_OP_SCATTER] = &cuda_scatter};
    if (node->op >= COUNT_OF(methods))
        return NULL;
    return is_depthwise(node) ? &cuda_window : methods[node->op];
}

static const char *decline(lyre_compiler *compiler, const lyre_node *node)
{
    const method *method = method_for(node);
    if (!method)
        return "no kernel for this primitive";
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].dtype && count_elements(&node->inputs[i]) == 0)
            return "an empty operand";
    if (method != &cuda_map && method != &cuda_gather && method != &cuda_scatter &&
        method != &cuda_reduce && !is_float(node->outputs->dtype))
        return "a type other than float32, float16 or bfloat16";
    if ((method == &cuda_matmul || method == &cuda_conv) && node->outputs->dtype == LYRE_BF16 &&
        ((gpu *)compiler->device)->capability < 80)
        return "bfloat16 needs compute capability 8.0";
    return method->decline ? method->decline(node) : NULL;
}

static lyre_status prepare(lyre_compiler *compiler, const lyre_node *node, lyre_kernel *kernel,
                           lyre_error *error)
{
    gpu_enter(compiler->device);
    lyre_status status =
        method_for(node)->prepare(&(preparation){compiler, compiler->device, node, kernel, error});
    gpu_leave(compiler->device);
    return status;
}

static lyre_status open_device(int index, void **device, char *name, size_t name_size,
                               lyre_error *error)
{
    return gpu_open(host, index, (gpu **)device, name, name_size, error);
}

static const lyre_device device = {.version = LYRE_BACKEND_ABI,
                                   .size = sizeof(lyre_device),
                                   .open = open_device,
                                   .close = gpu_close,
                                   .create_stream = stream_create,
                                   .destroy_stream = stream_destroy,
                                   .enter = stream_enter,
                                   .leave = stream_leave,
                                   .allocate = gpu_allocate,
                                   .release = gpu_release,
                                   .upload = gpu_upload,
                                   .copy = stream_copy,
                                   .wait = stream_wait,
                                   .replay = stream_replay};

static const lyre_provider provider = {LYRE_BACKEND_ABI, sizeof(lyre_provider), "cuda", decline,
                                       prepare};

static const lyre_backend backend = {LYRE_BACKEND_ABI, sizeof(lyre_backend), "cuda", &device,
                                     (const lyre_provider *const[]){&provider, NULL}};

static lyre_status initialize(const lyre_host *given, const lyre_backend *base,
                              const lyre_backend **result, lyre_error *error)
{
    (void)base;
    (void)error;
    host = given;
    *result = &backend;
    return LYRE_OK;
}

const lyre_extension lyre_extension_table = {
    .version = LYRE_BACKEND_ABI,
    .size = sizeof(lyre_extension),
    .initialize = initialize,
    .cuda_version = LYRE_VERSION_NUMBER(CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, 0),
    .machine_code = (const int[]){MACHINE_CODE 0},
    .ptx = PTX};
