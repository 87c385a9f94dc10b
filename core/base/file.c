/* Reading parts of files, without mapping them: a mapped file that shrinks kills the process. */
#include "base/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

lyre_status file_open(file *file, const char *path, lyre_error *error)
{
    /* Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail(error, LYRE_ERROR_IO, "cannot open '%s': %m", path);

    struct stat status = {0};
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return fail(error, LYRE_ERROR_IO, "cannot read '%s': expected a file, found %s", path,
                    S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    }
    *file = (struct file){.path = path, .descriptor = descriptor, .size = status.st_size};
    return LYRE_OK;
}

lyre_status file_read(const file *file, size_t offset, void *to, size_t bytes, lyre_error *error)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += got;
        else if (got == 0)
            return fail(error, LYRE_ERROR_IO,
                        "'%s' has shrunk since it was opened: expected %zu bytes, found no more "
                        "than %zu",
                        file->path, file->size, offset + done);
        else if (errno != EINTR)
            return fail(error, LYRE_ERROR_IO, "cannot read '%s': %m", file->path);
    }
    return LYRE_OK;
}

void file_close(file *file)
{
    close(file->descriptor);
    file->descriptor = -1;
}
