/* Reading a protobuf file without its bulk. */
#include "format/skeleton.h"

#include "format/protobuf.h"

enum {
    LONGEST_HEADER = 20, /* two varints */
    READ_AHEAD = 4096
};

typedef struct skeleton {
    const file *file;
    uint8_t *image;
    size_t done; /* everything before this was read or skipped */
    lyre_error *error;
} skeleton;

static lyre_status read_up_to(skeleton *skeleton, size_t end)
{
    size_t start = skeleton->done;
    if (end <= start)
        return LYRE_OK;
    skeleton->done = min64((int64_t)end + READ_AHEAD, (int64_t)skeleton->file->size);
    return file_read(skeleton->file, start, skeleton->image + start, skeleton->done - start,
                     skeleton->error);
}

static lyre_status walk(skeleton *skeleton, const uint8_t *at, const uint8_t *end, const int *path)
{
    while (at < end) {
        TRY(read_up_to(skeleton, at - skeleton->image + LONGEST_HEADER));
        uint64_t tag;
        uint64_t size;
        if (!pb_decode_varint(&at, end, &tag) || !pb_decode_varint(&at, end, &size))
            break;
        if ((tag & 7) == PB_VARINT)
            continue;
        if ((tag & 7) != PB_BYTES || size > (size_t)(end - at))
            break;

        if (tag >> 3 == (uint64_t)*path && size >= BULK_BYTES) {
            if (path[1])
                TRY(walk(skeleton, at, at + size, path + 1));
            else
                skeleton->done = at + size - skeleton->image;
        }
        at += size;
    }
    return LYRE_OK;
}

lyre_status skeleton_read(const file *file, const int *path, void *image, lyre_error *error)
{
    skeleton skeleton = {.file = file, .image = image, .error = error};
    TRY(walk(&skeleton, skeleton.image, skeleton.image + file->size, path));
    return read_up_to(&skeleton, file->size);
}
