/* Arranging the loops over several operands of one shape. */
#include "cpu/loops.h"

#include "base/dtype.h"

static bool continues(const view *views, int count, int outer, int inner)
{
    for (const view *v = views; v < views + count; v++)
        if (v->strides[outer] != v->strides[inner] * v->shape[inner])
            return false;
    return true;
}

void merge_loops(view *views, int count)
{
    int order[LYRE_MAX_RANK];
    view_order(views, order);
    for (view *v = views; v < views + count; v++)
        *v = view_permute(v, order);

    int rank = 0;
    for (int axis = 0; axis < views->rank; axis++) {
        if (views->shape[axis] == 1)
            continue;
        bool merges = rank > 0 && continues(views, count, rank - 1, axis);
        rank += !merges;
        for (view *v = views; v < views + count; v++) {
            v->shape[rank - 1] = v->shape[axis] * (merges ? v->shape[rank - 1] : 1);
            v->strides[rank - 1] = v->strides[axis];
        }
    }
    for (view *v = views; v < views + count; v++) {
        v->rank = rank;
        if (rank < 2)
            view_broadcast(v, 2, (int64_t[]){1, rank ? v->shape[0] : 1}, v);
    }
}

sheet sheet_of(const view *v, void *data, int64_t outer, int64_t row, int64_t column)
{
    sheet s = {
        .dtype = v->dtype, .row_stride = view_stride(v, 2), .column_stride = view_stride(v, 1)};
    int64_t position =
        view_position(v, v->rank - 2, outer) + row * s.row_stride + column * s.column_stride;
    s.data = (char *)data + position * dtype_size(v->dtype);
    return s;
}
