/* numpy arrays in blocks. numpy is imported only when an array is first asked for. */
#pragma once

#include "lifetime.h"

/* 1 for a numpy array or scalar, 0 for anything else, -1 with an exception. */
int py_array_check(PyObject *object);

/* `dtype` may be NULL. */
PyObject *py_array_allocate(Arena *arena, PyObject *shape, PyObject *dtype, bool is_zeroed);

/* A new hold on a block with the array in it: the array's own if `may_share` and it has one in
 * this arena, or else a copy. */
Hold *py_array_pack(Arena *arena, PyObject *object, bool may_share);

/* The array in an open block that has a header. */
PyObject *py_array_unpack(Hold *block);
