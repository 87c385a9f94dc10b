/* The steps from an NNP file to a network. */
#include "base/error.h"
#include "nnp/pieces.h"

typedef struct loading {
    const nnp_request *request;
    job job, scratch;
    pieces pieces;
    piece_kind kind;
} loading;

static void recognize(void *context)
{
    loading *loading = context;
    const nnp_request *request = loading->request;
    job *job = &loading->job;
    loading->kind = request->path
                        ? piece_kind_of_file(
                              job, network_open(job, loading->pieces.network, request->path, NULL))
                        : piece_kind_of(NULL, request->bytes, request->size);
}

lyre_status nnp_recognize(network *network, const nnp_request *request, bool *is_nnp,
                          lyre_error *error)
{
    lyre_error failure;
    loading loading = {.request = request,
                       .job = {.arena = &network->arena, .error = &failure},
                       .pieces = {.network = network}};
    if (job_run(&loading.job, recognize, &loading) == LYRE_ERROR_MEMORY)
        return fail(error, failure.status, "%s", failure.message);
    /* A lone HDF5 file is more often Keras's. */
    bool has_company = request->options->extra_files && *request->options->extra_files;
    *is_nnp = loading.kind == PIECE_ARCHIVE || loading.kind == PIECE_TEXT ||
              (loading.kind && has_company);
    return LYRE_OK;
}

static void load(void *context)
{
    loading *loading = context;
    job *job = &loading->job;
    loading->scratch.escape = job->escape; /* one job, with two arenas */
    const lyre_model_options *options = loading->request->options;
    network *network = loading->pieces.network;

    pieces_gather(&loading->pieces, loading->request);
    nnp_choice choice = nnp_choose(job, network, &loading->pieces.text, options);
    nnp_model *model = NEW(job, nnp_model, 1);
    model->batch_size = choice.outline->entry->batch_size;
    model->test_mode = options->test_mode;
    nnp_unroll(job, choice.outline, model);
    nnp_select(job, network, model, choice, options->outputs);
    nnp_read_parameters(&loading->pieces, loading->request, model);

    network->info.format = "NNP";
    network->info.producer = "";
    network->source = model;
    network->lower = nnp_lower;
}

lyre_status nnp_load(network *network, const nnp_request *request, lyre_error *error)
{
    arena scratch = {.limits = &network->limits};
    loading loading = {
        .request = request,
        .job = {.arena = &network->arena, .error = error},
        .scratch = {.arena = &scratch, .error = error},
        .pieces = {.job = &loading.job, .scratch = &loading.scratch, .network = network}};
    lyre_status status = job_run(&loading.job, load, &loading);
    pieces_free(&loading.pieces);
    arena_free(&scratch);
    if (status && request->path)
        error_prepend(error, "'%s': ", request->path);
    return status;
}
