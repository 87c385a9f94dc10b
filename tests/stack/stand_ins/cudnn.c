/* Stands in for cuDNN's dispatcher. Like the real one, it loads its parts late and by bare name,
 * and aborts if one is missing. */
#include "settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>

enum {
    VERSION_MISMATCH = 1002
};

/* As dlopen of a bare name, but blind to the cuDNN that the real system may have. */
static void *open_by_name(const char *name)
{
    void *handle = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    const char *folder = getenv("LD_LIBRARY_PATH");
    if (handle || !folder)
        return handle;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return dlopen(path, RTLD_NOW);
}

static int check_part(const char *part, bool optional)
{
    char name[64];
    snprintf(name, sizeof name, "libcudnn_%s.so.%d", part, setting("major"));
    void *handle = open_by_name(name);
    if (!handle && optional)
        return 0;
    if (!handle) {
        fprintf(stderr, "Unable to load any of {%s}\n", name);
        abort();
    }
    int (*version)(void) = (int (*)(void))dlsym(handle, "part_version");
    return version() == setting("version") ? 0 : VERSION_MISMATCH;
}

size_t cudnnGetVersion(void)
{
    misbehave_if_told();
    return setting("version");
}

size_t cudnnGetCudartVersion(void)
{
    return setting("cuda");
}

int cudnnGraphVersionCheck(void)
{
    return check_part("graph", false);
}

int cudnnOpsVersionCheck(void)
{
    return check_part("ops", false);
}

int cudnnCnnVersionCheck(void)
{
    return check_part("cnn", false);
}

/* Some releases look for this part although they do not ship it. */
int first_convolution(void)
{
    return check_part("engines_tensor_ir", true);
}
