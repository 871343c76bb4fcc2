/* Sending and receiving. The first try cannot wait, so it keeps the GIL. */
#include "channel.h"

#include "hold.h"
#include "item.h"
#include "timeout.h"

static bool send_hold(Channel *self, Hold *hold, struct timeout *timeout)
{
    while (py_channel_check_open(self) && py_hold_begin_move(hold)) {
        struct call call = py_call_begin(self->arena, self, timeout->slice_ms > 0);
        bool is_sent = sbh_send(self->handle, hold->data, timeout->slice_ms) == 0;
        py_call_end(call);
        py_hold_end_move(hold, is_sent);
        if (is_sent)
            return true;
        if (!py_timeout_retry(timeout, EAGAIN))
            break;
    }
    return false;
}

PyObject *py_channel_send(Channel *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"send", 1, 2, {"item", "timeout"}};
    struct arguments given;
    struct timeout timeout;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !py_timeout_parse(given.at[1], INFINITY, &timeout) || !py_channel_check_open(self))
        return NULL;
    Hold *hold = py_item_pack(self->arena, given.at[0]);
    bool is_sent = hold && send_hold(self, hold, &timeout);
    Py_XDECREF(hold);
    return is_sent ? Py_NewRef(Py_None) : NULL;
}

static PyObject *receive_item(Channel *self, struct timeout *timeout, bool is_raw)
{
    while (py_channel_check_open(self)) {
        struct call call = py_call_begin(self->arena, self, timeout->slice_ms > 0);
        void *data = sbh_receive(self->handle, timeout->slice_ms);
        py_call_end(call);
        if (data)
            return py_item_unpack(self->arena, data, is_raw);
        if (!py_timeout_retry(timeout, EAGAIN))
            break;
    }
    return NULL;
}

PyObject *py_channel_receive(Channel *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"receive", 0, 1, {"timeout", "raw"}};
    struct arguments given;
    struct timeout timeout;
    bool is_raw = false;
    if (!arguments_parse(&signature, FAST_ARGUMENTS, &given) ||
        !py_timeout_parse(given.at[0], INFINITY, &timeout) || !argument_flag(given.at[1], &is_raw))
        return NULL;
    return receive_item(self, &timeout, is_raw);
}

PyObject *py_channel_next(Channel *self)
{
    PyObject *item = receive_item(self, &(struct timeout){.seconds = INFINITY}, false);
    if (!item && PyErr_ExceptionMatches(PyExc_BrokenPipeError))
        PyErr_Clear();
    return item;
}

/* Importing asyncio is slow, so it waits until the first use. */
static PyObject *call_coroutine(const char *name, PyObject **cache, PyObject *self, FAST_PARAMETERS)
{
    if (!*cache) {
        PyObject *module = PyImport_ImportModule("sbh._aio");
        *cache = module ? PyObject_GetAttrString(module, name) : NULL;
        Py_XDECREF(module);
    }
    return *cache ? call_with_self(*cache, self, FAST_ARGUMENTS) : NULL;
}

PyObject *py_channel_send_async(PyObject *self, FAST_PARAMETERS)
{
    static PyObject *function;
    return call_coroutine("send_async", &function, self, FAST_ARGUMENTS);
}

PyObject *py_channel_receive_async(PyObject *self, FAST_PARAMETERS)
{
    static PyObject *function;
    return call_coroutine("receive_async", &function, self, FAST_ARGUMENTS);
}

PyObject *py_channel_iterate_async(PyObject *self)
{
    static PyObject *function;
    return call_coroutine("iterate_async", &function, self, NULL, 0, NULL);
}
