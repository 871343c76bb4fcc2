#include "view.h"

View *py_view_new(Hold *hold, void *data, size_t size)
{
    View *view = PyObject_New(View, &ViewType);
    if (!view)
        return NULL;
    view->hold = (Hold *)Py_NewRef(hold);
    view->data = data;
    view->size = size;
    hold->views++;
    hold->arena->views++;
    return view;
}

static void dealloc(View *self)
{
    Hold *hold = self->hold;
    PyObject_Free(self);
    hold->views--;
    hold->arena->views--;
    py_hold_settle(hold);
    py_arena_settle(hold->arena);
    Py_DECREF(hold);
}

static int get_buffer(View *self, Py_buffer *buffer, int flags)
{
    return PyBuffer_FillInfo(buffer, (PyObject *)self, self->data, (Py_ssize_t)self->size,
                             py_arena_is_readonly(self->hold->arena), flags);
}

PyTypeObject ViewType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sbh._View",
    .tp_doc = "Keeps shared memory valid for an array or a memoryview.",
    .tp_basicsize = sizeof(View),
    .tp_dealloc = (destructor)dealloc,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = (getbufferproc)get_buffer},
};
