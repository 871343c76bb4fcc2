#include "array.h"

#include "array_header.h"
#include "block.h"
#include "view.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#if NPY_ABI_VERSION < 0x02000000
#define PyDataType_ELSIZE(dtype) ((dtype)->elsize)
#endif

/* From sbh._dtypes; NULL until numpy is loaded. */
static PyObject *describe_dtype;
static PyObject *parse_dtype;
static PyObject *plain_array;

static bool load_numpy(void)
{
    if (plain_array)
        return true;
    PyObject *module = PyImport_ImportModule("sbh._dtypes");
    bool is_loaded = module && _import_array() == 0 &&
                     (describe_dtype = PyObject_GetAttrString(module, "describe")) &&
                     (parse_dtype = PyObject_GetAttrString(module, "parse")) &&
                     (plain_array = PyObject_GetAttrString(module, "plain_array"));
    Py_XDECREF(module);
    return is_loaded;
}

int py_array_check(PyObject *object)
{
    if (!plain_array) {
        PyObject *numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
        if (!numpy || numpy == Py_None)
            return 0;
    }
    if (!load_numpy())
        return -1;
    return PyArray_Check(object) || PyArray_IsScalar(object, Generic);
}

/* Fills in the header, and returns the bytes object that its dtype_text points into. */
static PyObject *describe(PyArray_Descr *dtype, int dimensions, const npy_intp *shape,
                          struct array_header *header)
{
    if (dimensions > ARRAY_DIMENSIONS_MAX)
        return raise_error(PyExc_ValueError, "a shared array has at most 32 dimensions");
    header->dimensions = dimensions;
    for (int i = 0; i < dimensions; i++) {
        if (shape[i] < 0)
            return raise_error(PyExc_ValueError, "a dimension must not be negative");
        header->shape[i] = shape[i];
    }
    PyObject *text = PyObject_CallOneArg(describe_dtype, (PyObject *)dtype);
    if (!text)
        return NULL;
    header->dtype_text = PyBytes_AS_STRING(text);
    header->dtype_length = (size_t)PyBytes_GET_SIZE(text);
    if (header->dtype_length <= ARRAY_DTYPE_TEXT_MAX)
        return text;
    Py_DECREF(text);
    return raise_error(PyExc_ValueError, "the dtype takes more than 1 MiB to describe");
}

static Hold *allocate_block(Arena *arena, const struct array_header *header, PyArray_Descr *dtype,
                            bool is_zeroed)
{
    size_t size = array_block_size(header, (size_t)PyDataType_ELSIZE(dtype));
    if (size == SIZE_MAX)
        return raise_os_error(ENOMEM, "the array's size in bytes overflows");
    Hold *block = py_block_allocate(arena, size, ARRAY_ALIGNMENT, is_zeroed);
    if (block)
        array_header_write(header, block->data);
    return block;
}

static PyObject *array_over(Hold *block, const struct array_header *header, PyArray_Descr *dtype)
{
    View *view = py_hold_check_open(block) ? py_view_new(block, block->data, block->size) : NULL;
    if (!view)
        return NULL;
    int flags = (header->is_fortran ? NPY_ARRAY_F_CONTIGUOUS : 0) |
                (py_arena_is_readonly(block->arena) ? 0 : NPY_ARRAY_WRITEABLE);
    Py_INCREF(dtype);
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, header->dimensions, header->shape, NULL,
                             view->data + array_header_size(header), flags, NULL);
    if (!array)
        Py_DECREF(view);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, (PyObject *)view) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *py_array_allocate(Arena *arena, PyObject *shape, PyObject *dtype, bool is_zeroed)
{
    PyArray_Dims extents = {NULL, 0};
    PyArray_Descr *type = NULL;
    struct array_header header;
    header.is_fortran = false;
    if (!load_numpy() || !PyArray_DescrConverter(dtype ? dtype : Py_None, &type))
        return NULL;
    PyObject *text = PyArray_IntpConverter(shape, &extents)
                         ? describe(type, extents.len, extents.ptr, &header)
                         : NULL;
    Hold *block = text ? allocate_block(arena, &header, type, is_zeroed) : NULL;
    PyObject *array = block ? array_over(block, &header, type) : NULL;
    Py_XDECREF(block);
    Py_XDECREF(text);
    Py_DECREF(type);
    PyDimMem_FREE(extents.ptr);
    return array;
}

/* The hold whose block is exactly this array, if this process has one. Raises nothing. */
static Hold *own_block(Arena *arena, PyArrayObject *array, const struct array_header *header)
{
    PyObject *base = PyArray_BASE(array);
    while (base && PyArray_Check(base))
        base = PyArray_BASE((PyArrayObject *)base);
    if (!base || !Py_IS_TYPE(base, &ViewType) || !PyArray_ISONESEGMENT(array))
        return NULL;
    Hold *block = ((View *)base)->hold;
    struct array_header stored;
    bool is_whole = block->arena == arena && block->is_open && !py_hold_is_inherited(block) &&
                    PyArray_BYTES(array) == block->data + array_header_size(header) &&
                    array_header_is_present(block->data, block->size) &&
                    !array_header_read(block->data, block->size, &stored) &&
                    array_header_equals(header, &stored);
    return is_whole ? block : NULL;
}

static bool copy_elements(Hold *block, const struct array_header *header, PyArrayObject *array)
{
    size_t offset = array_header_size(header);
    if (PyArray_ISONESEGMENT(array))
        return py_block_write(block, offset, PyArray_DATA(array), block->size - offset);
    PyObject *copy = array_over(block, header, PyArray_DESCR(array));
    bool is_copied = copy && PyArray_CopyInto((PyArrayObject *)copy, array) == 0;
    Py_XDECREF(copy);
    return is_copied;
}

static Hold *pack(Arena *arena, PyArrayObject *array, const struct array_header *header,
                  bool may_share)
{
    Hold *block = may_share ? own_block(arena, array, header) : NULL;
    if (block)
        return py_hold_retain(&BlockType, block);
    block = allocate_block(arena, header, PyArray_DESCR(array), false);
    if (block && !copy_elements(block, header, array))
        Py_CLEAR(block);
    return block;
}

Hold *py_array_pack(Arena *arena, PyObject *object, bool may_share)
{
    PyObject *plain =
        PyArray_CheckExact(object) ? Py_NewRef(object) : PyObject_CallOneArg(plain_array, object);
    if (!plain)
        return NULL;
    PyArrayObject *array = (PyArrayObject *)plain;
    struct array_header header;
    header.is_fortran = PyArray_ISFORTRAN(array);
    PyObject *text =
        describe(PyArray_DESCR(array), PyArray_NDIM(array), PyArray_DIMS(array), &header);
    Hold *block = text ? pack(arena, array, &header, may_share) : NULL;
    Py_XDECREF(text);
    Py_DECREF(plain);
    return block;
}

static void *raise_bad_header(const char *problem)
{
    return PyErr_Format(PyExc_ValueError, "the block's array header is not valid: %s", problem);
}

static PyArray_Descr *dtype_of(const struct array_header *header)
{
    PyObject *text =
        PyBytes_FromStringAndSize(header->dtype_text, (Py_ssize_t)header->dtype_length);
    PyObject *parsed = text && load_numpy() ? PyObject_CallOneArg(parse_dtype, text) : NULL;
    Py_XDECREF(text);
    PyArray_Descr *dtype = (PyArray_Descr *)parsed;
    /* Fields can be renamed in place, which must not reach the cached dtype. */
    if (dtype && PyDataType_HASFIELDS(dtype))
        Py_SETREF(dtype, PyArray_DescrNew(dtype));
    return dtype;
}

PyObject *py_array_unpack(Hold *block)
{
    struct array_header header;
    const char *problem = array_header_read(block->data, block->size, &header);
    if (problem)
        return raise_bad_header(problem);
    PyArray_Descr *dtype = dtype_of(&header);
    if (!dtype)
        return NULL;
    PyObject *array = array_block_size(&header, (size_t)PyDataType_ELSIZE(dtype)) == block->size
                          ? array_over(block, &header, dtype)
                          : raise_bad_header("its shape does not match the block's size");
    Py_DECREF(dtype);
    return array;
}
