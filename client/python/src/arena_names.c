/* The methods of Arena for named items. Names are encoded as file names are. */
#include "arena.h"

#include "hold.h"
#include "item.h"
#include "timeout.h"
#include "view.h"

static PyObject *publish(Arena *self, const char *name, Hold *hold, int flags)
{
    /* The view keeps other threads from freeing the block meanwhile. */
    View *view = py_hold_check_own(hold) ? py_view_new(hold, hold->data, hold->size) : NULL;
    if (!view)
        return NULL;
    struct call call = py_slow_call_begin(self, NULL);
    int status = sbh_publish(self->handle, name, view->data, flags);
    py_slow_call_end(call);
    PyObject *result = none_or_library_error(status);
    Py_DECREF(view);
    return result;
}

PyObject *py_arena_publish(Arena *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"publish", 2, 2, {"name", "item", "replace"}};
    struct arguments given;
    PyObject *name = NULL;
    bool replaces = false;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !argument_flag(given.at[2], &replaces) || !PyUnicode_FSConverter(given.at[0], &name))
        return NULL;
    Hold *hold = py_item_pack(self, given.at[1]);
    PyObject *result =
        hold ? publish(self, PyBytes_AS_STRING(name), hold, replaces ? SBH_REPLACE : 0) : NULL;
    Py_XDECREF(hold);
    Py_DECREF(name);
    return result;
}

static PyObject *lookup(Arena *self, const char *name, struct timeout *timeout, bool is_raw)
{
    while (py_arena_check_open(self)) {
        struct call call = py_slow_call_begin(self, NULL);
        void *data = sbh_lookup(self->handle, name, timeout->slice_ms);
        py_slow_call_end(call);
        if (data)
            return py_item_unpack(self, data, is_raw);
        if (!py_timeout_retry(timeout, ENOENT))
            break;
    }
    return NULL;
}

PyObject *py_arena_lookup(Arena *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"lookup", 1, 2, {"name", "timeout", "raw"}};
    struct arguments given;
    struct timeout timeout;
    PyObject *name = NULL;
    bool is_raw = false;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !py_timeout_parse(given.at[1], 0, &timeout) || !argument_flag(given.at[2], &is_raw) ||
        !PyUnicode_FSConverter(given.at[0], &name))
        return NULL;
    PyObject *item = lookup(self, PyBytes_AS_STRING(name), &timeout, is_raw);
    Py_DECREF(name);
    return item;
}

PyObject *py_arena_unlink(Arena *self, PyObject *name)
{
    PyObject *encoded = NULL;
    PyObject *result = NULL;
    if (PyUnicode_FSConverter(name, &encoded) && py_arena_check_open(self)) {
        struct call call = py_slow_call_begin(self, NULL);
        int status = sbh_unlink(self->handle, PyBytes_AS_STRING(encoded));
        py_slow_call_end(call);
        result = none_or_library_error(status);
    }
    Py_XDECREF(encoded);
    return result;
}
