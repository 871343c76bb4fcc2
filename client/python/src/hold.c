#include "hold.h"

#include "arguments.h"

Hold *py_hold_new(PyTypeObject *type, Arena *arena, void *data, size_t size)
{
    if (!data)
        return raise_library_error();
    if (!py_arena_check_open(arena))
        return NULL;
    Hold *hold = PyObject_New(Hold, type);
    if (!hold) {
        sbh_free(arena->handle, data);
        return NULL;
    }
    *hold = (Hold){.ob_base = hold->ob_base,
                   .data = data,
                   .size = size,
                   .arena = (Arena *)Py_NewRef(arena),
                   .generation = fork_generation,
                   .is_open = true};
    return hold;
}

Hold *py_hold_wrap(PyTypeObject *type, Arena *arena, void *data)
{
    ssize_t size = data && arena->is_open ? sbh_size(arena->handle, data) : 0;
    return py_hold_new(type, arena, size < 0 ? NULL : data, (size_t)size);
}

Hold *py_hold_retain(PyTypeObject *type, Hold *hold)
{
    if (!py_hold_check_own(hold))
        return NULL;
    if (sbh_retain(hold->arena->handle, hold->data) < 0)
        return raise_library_error();
    return py_hold_new(type, hold->arena, hold->data, hold->size);
}

bool py_hold_check_open(const Hold *hold)
{
    if (!hold->is_open)
        return raise_error(PyExc_ValueError, "the block was freed, sent or given away");
    if (hold->is_moving && !py_hold_is_inherited(hold))
        return raise_os_error(EBUSY, "another thread is waiting to send the block");
    return py_arena_check_open(hold->arena);
}

bool py_hold_check_own(const Hold *hold)
{
    return py_hold_check_open(hold) &&
           (!py_hold_is_inherited(hold) ||
            raise_os_error(EINVAL, "the block is held by the process that forked this one; pass it "
                                   "through a channel, a name or a handle"));
}

bool py_hold_check_unviewed(const Hold *hold)
{
    return py_hold_check_own(hold) &&
           (hold->views == 0 ||
            raise_error(PyExc_BufferError, "the block has a live view; first delete the arrays "
                                           "and release the memoryviews that use it"));
}

/* A lent hold stays behind to back its view, and a second one moves in its place. */
bool py_hold_begin_move(Hold *hold)
{
    if (!py_hold_check_unviewed(hold))
        return false;
    if (hold->is_lent && sbh_retain(hold->arena->handle, hold->data) < 0)
        return raise_library_error();
    hold->is_moving = true;
    return true;
}

void py_hold_end_move(Hold *hold, bool has_moved)
{
    hold->is_moving = false;
    if (has_moved) {
        hold->is_open = false;
        hold->data = hold->is_lent ? hold->data : NULL;
        return;
    }
    int code = errno;
    if (hold->is_lent)
        sbh_free(hold->arena->handle, hold->data);
    py_hold_settle(hold);
    errno = code;
}

static bool is_held(const Hold *hold)
{
    return hold->is_open && hold->arena->is_open;
}

static PyObject *free_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    if (is_held(self) && !py_hold_check_unviewed(self))
        return NULL;
    py_hold_shut(self);
    Py_RETURN_NONE;
}

static Hold *retain_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    return py_hold_retain(Py_TYPE(self), self);
}

static PyObject *enter_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    return py_hold_check_open(self) ? Py_NewRef(self) : NULL;
}

static PyObject *exit_method(Hold *self, PyObject *const *Py_UNUSED(args),
                             Py_ssize_t Py_UNUSED(nargs))
{
    py_hold_shut(self);
    Py_RETURN_NONE;
}

static PyObject *get_offset(Hold *self, void *Py_UNUSED(closure))
{
    if (!py_hold_check_open(self))
        return NULL;
    return PyLong_FromUnsignedLong(sbh_offset(self->arena->handle, self->data));
}

static PyObject *get_held(Hold *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(is_held(self) && !py_hold_is_inherited(self));
}

static PyObject *get_arena(Hold *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->arena);
}

static PyObject *repr(Hold *self)
{
    const char *type = Py_TYPE(self)->tp_name;
    if (!is_held(self))
        return PyUnicode_FromFormat("<%s, no longer held>", type);
    return PyUnicode_FromFormat("<%s of %zu bytes at offset %lu in %R>", type, self->size,
                                sbh_offset(self->arena->handle, self->data), self->arena->name);
}

static void dealloc(Hold *self)
{
    Arena *arena = self->arena;
    bool was_lent = self->is_lent;
    self->is_lent = false;
    py_hold_shut(self);
    PyObject_Free(self);
    if (was_lent) {
        arena->lent_holds--;
        py_arena_settle(arena);
    }
    Py_DECREF(arena);
}

static PyMethodDef methods[] = {
    PLAIN_METHOD("free", free_method, "Drop this hold now. BufferError if it has a live view."),
    PLAIN_METHOD("retain", retain_method, "Return another hold on the same memory."),
    CONTEXT_METHODS(enter_method, exit_method, "Drop this hold as soon as it has no live view."),
    {0},
};

static PyGetSetDef properties[] = {
    {"offset", (getter)get_offset, NULL, "Its place in the arena, the same in every process.",
     NULL},
    {"held", (getter)get_held, NULL, "Whether this process still has this hold.", NULL},
    {"arena", (getter)get_arena, NULL, "The arena that it is in.", NULL},
    {0},
};

PyTypeObject HoldType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sbh.Hold",
    .tp_doc = "One hold on shared memory: the base of Block and Storage.",
    .tp_basicsize = sizeof(Hold),
    .tp_dealloc = (destructor)dealloc,
    .tp_repr = (reprfunc)repr,
    .tp_methods = methods,
    .tp_getset = properties,
};
