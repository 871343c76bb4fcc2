/* Hold, the base of Block and Storage: one of this process's holds on a block. */
#pragma once

#include "lifetime.h"

extern PyTypeObject HoldType;

/* Takes over a hold that a library call returned, or raises that call's error if data is NULL. */
Hold *py_hold_new(PyTypeObject *type, Arena *arena, void *data, size_t size);

/* The same, and asks the library for the size. */
Hold *py_hold_wrap(PyTypeObject *type, Arena *arena, void *data);

/* A second hold on the same block. */
Hold *py_hold_retain(PyTypeObject *type, Hold *hold);

/* Each asks more than the one before: it can be read; it is not the parent's; it has no view. */
bool py_hold_check_open(const Hold *hold);
bool py_hold_check_own(const Hold *hold);
bool py_hold_check_unviewed(const Hold *hold);

/* Bracket a library call that takes the hold away if it succeeds. The second keeps errno. */
bool py_hold_begin_move(Hold *hold);
void py_hold_end_move(Hold *hold, bool has_moved);
