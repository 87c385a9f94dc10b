/* An application that embeds Lyre, and prints what the C API says of the versions.
 *
 *   host MODEL STEP...
 *
 * A step is the path of a library to load, "doctor", or a backend to make a session on. */
#include <lyre/doctor.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void diagnose(void)
{
    lyre_diagnosis *diagnosis;
    lyre_error error;
    if (lyre_diagnose(NULL, &diagnosis, &error))
        puts(error.message);
    const lyre_component *part;
    for (size_t i = 0; (part = lyre_diagnosis_component(diagnosis, i)); i++)
        if (part->used)
            printf("%s: %s (%s)\n", part->name, part->version, part->origin);
    const lyre_gpu *gpu;
    for (size_t i = 0; (gpu = lyre_diagnosis_gpu(diagnosis, i)); i++)
        printf("%s: %d\n", gpu->name, gpu->capability);
    const lyre_finding *finding;
    for (size_t i = 0; (finding = lyre_diagnosis_finding(diagnosis, i)); i++)
        puts(finding->id);
    const lyre_verdict *verdict;
    for (size_t i = 0; (verdict = lyre_diagnosis_verdict(diagnosis, i)); i++)
        printf("%s: %s\n", verdict->backend, verdict->works ? "works" : "unusable");
    lyre_diagnosis_free(diagnosis);
}

static void describe(lyre_model *model, const char *backend)
{
    lyre_session_options options = {.size = sizeof options, .backend = backend};
    lyre_session *session;
    lyre_error error;
    if (lyre_session_create(model, &options, &session, &error)) {
        puts(error.message);
        return;
    }
    const lyre_session_info *info = lyre_session_describe(session);
    printf("%s %d %d %d\n", info->backend, info->driver_version, info->cuda_version,
           info->cudnn_version);
    lyre_session_free(session);
}

int main(int argc, char **argv)
{
    lyre_model *model;
    if (argc < 2 || lyre_model_load(argv[1], &model, NULL))
        return 1;
    for (char **step = argv + 2; *step; step++) {
        if (strcmp(*step, "doctor") == 0)
            diagnose();
        else if (**step != '/')
            describe(model, *step);
        else if (!dlopen(*step, RTLD_NOW))
            return 1;
    }
    lyre_model_free(model);
    return 0;
}
