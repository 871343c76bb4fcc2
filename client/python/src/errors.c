#include "errors.h"

void set_os_error(int code, const char *sentence)
{
    PyObject *text = PyUnicode_DecodeUTF8(sentence, (Py_ssize_t)strlen(sentence), "replace");
    PyObject *error = PyObject_CallFunction(PyExc_OSError, "iN", code, text);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}

void attach_to_error(const char *attribute, PyObject *value)
{
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject_SetAttrString(error, attribute, value);
    PyErr_Restore(type, error, traceback);
}
