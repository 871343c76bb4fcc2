#include "item.h"

#include "array.h"
#include "array_header.h"
#include "block.h"

static bool fill_block(Hold *block, Py_buffer *source)
{
    if (PyBuffer_IsContiguous(source, 'C'))
        return py_block_write(block, 0, source->buf, block->size);
    return PyBuffer_ToContiguous(block->data, source, source->len, 'C') == 0;
}

static Hold *copy_bytes(Arena *arena, PyObject *item)
{
    if (!PyObject_CheckBuffer(item)) {
        PyErr_Format(PyExc_TypeError, "expected a Block, an array or a bytes-like object, not %s",
                     Py_TYPE(item)->tp_name);
        return NULL;
    }
    Py_buffer source;
    if (PyObject_GetBuffer(item, &source, PyBUF_FULL_RO) < 0)
        return NULL;
    Hold *block = py_block_allocate(arena, (size_t)source.len, 0, false);
    if (block && !fill_block(block, &source))
        Py_CLEAR(block);
    PyBuffer_Release(&source);
    return block;
}

static int check_array(PyObject *item)
{
    return PyBytes_CheckExact(item) ? 0 : py_array_check(item);
}

Hold *py_item_pack(Arena *arena, PyObject *item)
{
    if (Py_TYPE(item)->tp_base == &HoldType) {
        if (((Hold *)item)->arena != arena)
            return raise_error(PyExc_ValueError, "the block belongs to another Arena object; "
                                                 "arena.copy(block) brings its bytes here");
        return (Hold *)Py_NewRef(item);
    }
    int is_array = check_array(item);
    if (is_array < 0)
        return NULL;
    return is_array ? py_array_pack(arena, item, true) : copy_bytes(arena, item);
}

/* Consumes the reference. If there is no array after all, the exception keeps the block. */
static PyObject *into_array(Hold *block)
{
    PyObject *array = py_hold_check_open(block) ? py_array_unpack(block) : NULL;
    if (!array)
        attach_to_error("block", (PyObject *)block);
    Py_DECREF(block);
    return array;
}

PyObject *py_item_copy(Arena *arena, PyObject *item)
{
    int is_array = check_array(item);
    if (is_array <= 0)
        return is_array < 0 ? NULL : (PyObject *)copy_bytes(arena, item);
    Hold *block = py_array_pack(arena, item, false);
    return block ? into_array(block) : NULL;
}

PyObject *py_item_unpack(Arena *arena, void *data, bool is_raw)
{
    Hold *block = py_hold_wrap(&BlockType, arena, data);
    if (!block || is_raw || !array_header_is_present(block->data, block->size))
        return (PyObject *)block;
    return into_array(block);
}
