#include "storage.h"

#include "arguments.h"
#include "block.h"
#include "view.h"

static sbh_storage *storage_of(const Hold *hold)
{
    return (sbh_storage *)hold->data;
}

static PyObject *memoryview_of(Hold *self, void *data, size_t size)
{
    View *view = py_view_new(self, data, size);
    PyObject *memory = view ? PyMemoryView_FromObject((PyObject *)view) : NULL;
    Py_XDECREF(view);
    return memory;
}

static PyObject *alloc_method(Hold *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"alloc", 1, 1, {"size", "align"}};
    struct arguments given;
    size_t size = 0;
    size_t alignment = 0;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !argument_size(given.at[0], "size", &size) ||
        !argument_size(given.at[1], "align", &alignment) || !py_hold_check_own(self))
        return NULL;
    sbh_arena *arena = self->arena->handle;
    void *data = alignment ? sbh_storage_aligned_alloc(arena, storage_of(self), alignment, size)
                           : sbh_storage_alloc(arena, storage_of(self), size);
    return data ? memoryview_of(self, data, size) : raise_library_error();
}

static PyObject *view_method(Hold *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"view", 2, 2, {"offset", "size"}};
    struct arguments given;
    size_t offset = 0;
    size_t size = 0;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !argument_size(given.at[0], "offset", &offset) ||
        !argument_size(given.at[1], "size", &size) || !py_hold_check_open(self))
        return NULL;
    void *data = sbh_pointer(self->arena->handle, offset);
    if (!data || (size > 0 && !sbh_pointer(self->arena->handle, offset + size - 1)))
        return raise_error(PyExc_ValueError, "that range is outside the arena");
    return memoryview_of(self, data, size);
}

static PyObject *first_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    if (!py_hold_check_open(self))
        return NULL;
    void *first = sbh_storage_first(self->arena->handle, storage_of(self));
    if (!first)
        return raise_library_error();
    return PyLong_FromUnsignedLong(sbh_offset(self->arena->handle, first));
}

static PyObject *mark_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    if (!py_hold_check_own(self))
        return NULL;
    errno = 0;
    sbh_mark mark = sbh_storage_mark(self->arena->handle, storage_of(self));
    if (errno)
        return raise_library_error();
    return PyBytes_FromStringAndSize((const char *)&mark, sizeof mark);
}

static PyObject *rewind_method(Hold *self, PyObject *argument)
{
    sbh_mark mark;
    if (!PyBytes_Check(argument) || PyBytes_GET_SIZE(argument) != sizeof mark)
        return raise_error(PyExc_TypeError, "rewind() takes a result of mark()");
    if (!py_hold_check_unviewed(self))
        return NULL;
    memcpy(&mark, PyBytes_AS_STRING(argument), sizeof mark);
    return none_or_library_error(sbh_storage_rewind(self->arena->handle, storage_of(self), mark));
}

static PyObject *clear_method(Hold *self, PyObject *Py_UNUSED(ignored))
{
    if (!py_hold_check_unviewed(self))
        return NULL;
    return none_or_library_error(sbh_storage_clear(self->arena->handle, storage_of(self)));
}

static PyObject *from_block(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"block", NULL};
    Hold *block = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!:Storage", names, &BlockType, &block) ||
        !py_hold_check_own(block))
        return NULL;
    if (!sbh_storage_first(block->arena->handle, storage_of(block)) && errno != ENOENT)
        return raise_library_error();
    if (!py_hold_begin_move(block))
        return NULL;
    void *data = block->data;
    py_hold_end_move(block, true);
    return (PyObject *)py_hold_new(type, block->arena, data, block->size);
}

static PyMethodDef methods[] = {
    FAST_METHOD("alloc", alloc_method, "size, *, align=0",
                "Allocate from the storage and return a memoryview."),
    FAST_METHOD("view", view_method, "offset, size",
                "Return a memoryview of an allocation, by its offset in the arena."),
    PLAIN_METHOD("first", first_method, "Return the offset of the first allocation."),
    PLAIN_METHOD("mark", mark_method, "Return the current position, for rewind()."),
    UNARY_METHOD("rewind", rewind_method, "mark", "Undo the allocations made since the mark."),
    PLAIN_METHOD("clear", clear_method, "Undo all allocations and keep the memory for reuse."),
    {0},
};

PyTypeObject StorageType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sbh.Storage",
    .tp_doc = "Storage(block)\n--\n\n"
              "A stack allocator whose allocations are sent, published and freed as one.\n\n"
              "Arena.storage() makes one. It arrives as a Block, whose hold Storage(block) takes.",
    .tp_base = &HoldType,
    .tp_new = from_block,
    .tp_methods = methods,
};
