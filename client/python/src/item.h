/* Items are what users send, give and publish: holds, arrays, and anything like bytes. */
#pragma once

#include "lifetime.h"

/* The hold that stands for an item: itself, another on a shared array's block, or a copy's. */
Hold *py_item_pack(Arena *arena, PyObject *item);

/* Always a copy: an array of an array, and a Block of anything else. */
PyObject *py_item_copy(Arena *arena, PyObject *item);

/* Takes over a hold that a library call returned, or raises that call's error if data is NULL.
 * Gives an array if the block has a header and `is_raw` is not set, and otherwise a Block. */
PyObject *py_item_unpack(Arena *arena, void *data, bool is_raw);
