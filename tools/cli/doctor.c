/* `lyre doctor`: what is installed, whether it pairs, and how to mend it. */
#include "colour.h"
#include "commands.h"
#include "failure.h"
#include "json.h"
#include "listing.h"
#include "ranks.h"
#include "tensors.h"
#include "text.h"

#include <stdio.h>
#include <string.h>

enum {
    RANK_PATIENCE = 5 /* how many probes' time limits a rank may keep the others waiting */
};

static const char *const severities[] = {[LYRE_SEVERITY_NOTE] = "note",
                                         [LYRE_SEVERITY_WARNING] = "warning",
                                         [LYRE_SEVERITY_PROBLEM] = "problem"};

static void print_components(const lyre_diagnosis *diagnosis)
{
    const lyre_component *part = lyre_diagnosis_component(diagnosis, 0);
    printf("Libraries (* marks those that Lyre would use):\n%s", part ? "" : "  none\n");
    listing listing = listing_start("<<<<<", NULL);
    for (size_t i = 0; (part = lyre_diagnosis_component(diagnosis, i)); i++) {
        listing_add(&listing, "%c %s", part->used ? '*' : ' ', part->name);
        listing_add(&listing, "%s", part->version);
        listing_add(&listing, "%s", part->path);
        listing_add(&listing, "(%s)", part->origin);
        listing_add(&listing, "%s", part->reason);
    }
    listing_finish(&listing);
}

static void print_gpus(const lyre_diagnosis *diagnosis)
{
    const lyre_gpu *gpu = lyre_diagnosis_gpu(diagnosis, 0);
    printf("\nGPUs:\n%s", gpu ? "" : "  none\n");
    listing listing = listing_start("><<<<", NULL);
    for (size_t i = 0; (gpu = lyre_diagnosis_gpu(diagnosis, i)); i++) {
        listing_add(&listing, "%zu", i);
        listing_add(&listing, "%s", gpu->name);
        listing_add(&listing, "compute capability %d.%d", gpu->capability / 10,
                    gpu->capability % 10);
        listing_add(&listing, "%zu of %zu MiB free", gpu->free_bytes >> 20,
                    gpu->memory_bytes >> 20);
        listing_add(&listing, "PCI %s", gpu->pci_id);
    }
    listing_finish(&listing);
}

static void print_finding(scope *scope, const lyre_finding *finding)
{
    static const colour colours[] = {[LYRE_SEVERITY_NOTE] = COLOUR_CYAN,
                                     [LYRE_SEVERITY_WARNING] = COLOUR_YELLOW,
                                     [LYRE_SEVERITY_PROBLEM] = COLOUR_RED};
    lyre_severity severity = finding->severity;
    printf("\n%s for %s [%s]: %s\n",
           colour_for(stdout, colours[severity], severities[severity]).text, finding->backend,
           finding->id, text_escape(scope, finding->cause));
    if (*finding->fix)
        printf("  fix: %s\n", text_escape(scope, finding->fix));
}

static void print_text(scope *scope, const lyre_diagnosis *diagnosis)
{
    printf("Lyre %s\n\n", lyre_version());
    print_components(diagnosis);
    print_gpus(diagnosis);
    const lyre_finding *finding;
    for (size_t i = 0; (finding = lyre_diagnosis_finding(diagnosis, i)); i++)
        print_finding(scope, finding);

    printf("\nBackends:\n");
    listing listing = listing_start("<<<", NULL);
    const lyre_verdict *verdict;
    for (size_t i = 0; (verdict = lyre_diagnosis_verdict(diagnosis, i)); i++) {
        listing_add(&listing, "%s", verdict->backend);
        listing_add(&listing, "%s", verdict->works ? "works" : "unusable");
        listing_add(&listing, "%s", verdict->summary);
    }
    listing_finish(&listing);
}

static void write_machine(json *json, const lyre_diagnosis *diagnosis)
{
    json_open(json, "libraries", '[');
    const lyre_component *part;
    for (size_t i = 0; (part = lyre_diagnosis_component(diagnosis, i)); i++) {
        json_open(json, NULL, '{');
        json_string(json, "name", part->name);
        json_string(json, "version", part->version);
        json_string(json, "path", part->path);
        json_string(json, "origin", part->origin);
        json_boolean(json, "used", part->used);
        json_string(json, "reason", part->reason);
        json_close(json, '}');
    }
    json_close(json, ']');

    json_open(json, "gpus", '[');
    const lyre_gpu *gpu;
    for (size_t i = 0; (gpu = lyre_diagnosis_gpu(diagnosis, i)); i++) {
        json_open(json, NULL, '{');
        json_string(json, "name", gpu->name);
        json_string(json, "pci_id", gpu->pci_id);
        json_integer(json, "compute_capability", gpu->capability);
        json_integer(json, "memory_bytes", (int64_t)gpu->memory_bytes);
        json_integer(json, "free_bytes", (int64_t)gpu->free_bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_finding(json *json, const lyre_finding *finding)
{
    json_open(json, NULL, '{');
    json_string(json, "id", finding->id);
    json_string(json, "severity", severities[finding->severity]);
    json_string(json, "backend", finding->backend);
    json_string(json, "cause", finding->cause);
    json_string(json, "fix", finding->fix);
    json_close(json, '}');
}

static void write_judgement(json *json, const lyre_diagnosis *diagnosis,
                            const lyre_comm_diagnosis *all)
{
    json_open(json, "findings", '[');
    const lyre_finding *finding;
    for (size_t i = 0; (finding = lyre_diagnosis_finding(diagnosis, i)); i++)
        write_finding(json, finding);
    for (size_t i = 0; (finding = lyre_comm_diagnosis_finding(all, i)); i++)
        write_finding(json, finding);
    json_close(json, ']');

    json_open(json, "backends", '{');
    const lyre_verdict *verdict;
    for (size_t i = 0; (verdict = lyre_diagnosis_verdict(diagnosis, i)); i++) {
        json_open(json, verdict->backend, '{');
        json_boolean(json, "works", verdict->works);
        json_string(json, "summary", verdict->summary);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void print_ranks(scope *scope, const lyre_comm_diagnosis *all)
{
    static const char *const titles[] = {"rank", "host",    "alone",   "threads",
                                         "GPU",  "network", "versions"};
    printf("\nRanks (all of the above is rank 0's):\n");
    listing listing = listing_start("><<><<<", titles);
    const lyre_rank_report *rank;
    for (size_t i = 0; (rank = lyre_comm_diagnosis_rank(all, i)); i++) {
        listing_add(&listing, "%zu", i);
        listing_add(&listing, "%s", rank->host);
        listing_add(&listing, "%s", rank->works ? "works" : "unusable");
        listing_add(&listing, "%d", rank->threads);
        listing_add(&listing, "%s",
                    *rank->gpu ? scope_format(scope, "%d: %s", rank->device, rank->gpu) : "none");
        listing_add(&listing, "%s", rank->network);
        listing_add(&listing, "%s", rank->versions);
    }
    listing_finish(&listing);
    const lyre_finding *finding;
    for (size_t i = 0; (finding = lyre_comm_diagnosis_finding(all, i)); i++)
        print_finding(scope, finding);

    const lyre_comm_verdict *verdict = lyre_comm_diagnosis_verdict(all);
    printf("\nAn all-reduce of %s takes %.2f ms in host memory", size_text(scope, verdict->bytes),
           1e3 * verdict->host_seconds);
    if (*verdict->carrier)
        printf(", and %.2f ms through %s", 1e3 * verdict->device_seconds, verdict->carrier);
    printf(".\nThe ranks %s together.\n", verdict->works ? "work" : "do not work");
}

static void write_ranks(json *json, const lyre_comm_diagnosis *all)
{
    json_open(json, "ranks", '[');
    const lyre_rank_report *rank;
    for (size_t i = 0; (rank = lyre_comm_diagnosis_rank(all, i)); i++) {
        json_open(json, NULL, '{');
        json_string(json, "host", rank->host);
        json_boolean(json, "works", rank->works);
        json_integer(json, "threads", rank->threads);
        json_integer(json, "device", rank->device);
        json_string(json, "gpu", rank->gpu);
        json_string(json, "network", rank->network);
        json_string(json, "versions", rank->versions);
        json_close(json, '}');
    }
    json_close(json, ']');

    const lyre_comm_verdict *verdict = lyre_comm_diagnosis_verdict(all);
    json_open(json, "together", '{');
    json_boolean(json, "works", verdict->works);
    json_integer(json, "all_reduce_bytes", (int64_t)verdict->bytes);
    json_real(json, "host_ms", 1e3 * verdict->host_seconds);
    json_string(json, "carrier", verdict->carrier);
    json_real(json, "device_ms", 1e3 * verdict->device_seconds);
    json_close(json, '}');
}

/* The backend whose verdict gives the exit status, or NULL if doctor has none for it. */
static const char *judged_backend(const char *asked)
{
    static const char *const judged[] = {"auto", "cpu", "cuda", "cudnn"};
    for (size_t i = 0; i < COUNT_OF(judged); i++)
        if (!asked || strcmp(asked, judged[i]) == 0)
            return judged[i];
    return strcmp(asked, "ref") == 0 ? "cpu" : NULL;
}

static bool works(const lyre_diagnosis *diagnosis, const char *backend)
{
    const lyre_verdict *verdict;
    for (size_t i = 0; (verdict = lyre_diagnosis_verdict(diagnosis, i)); i++)
        if (strcmp(verdict->backend, backend) == 0)
            return verdict->works;
    return false;
}

/* `all` is NULL unless there is a launcher. */
static void report(scope *scope, const lyre_diagnosis *diagnosis, const lyre_comm_diagnosis *all,
                   const options *options)
{
    if (options->json) {
        json json = {0};
        json_open(&json, NULL, '{');
        json_string(&json, "version", lyre_version());
        write_machine(&json, diagnosis);
        write_judgement(&json, diagnosis, all);
        if (all)
            write_ranks(&json, all);
        json_close(&json, '}');
    } else {
        print_text(scope, diagnosis);
        if (all)
            print_ranks(scope, all);
    }
}

static lyre_status examine(scope *scope, lyre_comm *comm, const char *backend,
                           const options *options, lyre_error *error)
{
    lyre_diagnosis_options settings = {sizeof settings, options->device, options->time_limit};
    bool is_sound;
    if (*lyre_comm_describe(comm)->mpi) {
        lyre_comm_diagnosis *all;
        TRY(lyre_comm_diagnose(comm, backend, &settings, &all, error));
        if (lyre_comm_describe(comm)->rank == 0)
            report(scope, lyre_comm_diagnosis_verdict(all)->own, all, options);
        is_sound = lyre_comm_diagnosis_verdict(all)->works;
        lyre_comm_diagnosis_free(all);
    } else {
        lyre_diagnosis *diagnosis;
        TRY(lyre_diagnose(&settings, &diagnosis, error));
        report(scope, diagnosis, NULL, options);
        is_sound = works(diagnosis, backend);
        lyre_diagnosis_free(diagnosis);
    }
    return is_sound ? LYRE_OK : LYRE_ERROR_BACKEND;
}

static lyre_status execute(scope *scope, engine *engine, const options *options, lyre_error *error)
{
    (void)engine;
    const char *backend = judged_backend(options->backend);
    if (!backend)
        return misuse(error, "--backend: expected auto, cpu, cuda, cudnn or ref, found '%s'",
                      options->backend);
    lyre_comm *comm;
    double patience = RANK_PATIENCE * (double)(options->time_limit > 60 ? options->time_limit : 60);
    TRY(ranks_join(patience, false, &comm, error));
    return ranks_leave(comm, examine(scope, comm, backend, options, error), error);
}

const command command_doctor = {
    .name = "doctor",
    .bit = FOR_DOCTOR,
    .summary = "what is installed, whether it pairs, and how to fix it",
    .operands = "",
    .details =
        "Lists every copy of NVIDIA's libraries, judges each backend, and gives a fix for each\n"
        "problem. It needs no GPU. The exit status is 0 if the backend asked for works.\n"
        "Under mpirun, it also compares the ranks and times an all-reduce between them.\n",
    .examples = "  lyre doctor\n  lyre doctor --backend cudnn --json\n  mpirun -n 8 lyre doctor\n",
    .execute = execute,
};
