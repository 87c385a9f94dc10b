/* The names of a model's classes. */
#include "labels.h"

#include "failure.h"
#include "files.h"
#include "text.h"

lyre_status labels_read(scope *scope, const char *path, labels *labels, lyre_error *error)
{
    char *rest;
    TRY(read_text_file(scope, path, &rest, error));

    *labels = (struct labels){.path = path};
    for (size_t capacity = 0; rest;) {
        const char *name = text_trim(strsep(&rest, "\n"));
        if (!*name)
            continue;
        labels->names = (const char **)scope_grow(scope, (void *)labels->names, labels->count,
                                                  &capacity, sizeof name);
        labels->names[labels->count++] = name;
    }
    if (!labels->count)
        return fail(error, LYRE_ERROR_FORMAT, "%s: expected a class name on each line, found none",
                    path);
    return LYRE_OK;
}
