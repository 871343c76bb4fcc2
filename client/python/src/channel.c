#include "channel.h"

#include "arena.h"
#include "view.h"

#include "proto/geometry.h"

static const struct direction {
    const char *name;
    int flag;
} directions[] = {{"both", 0}, {"send", SBH_SEND}, {"receive", SBH_RECEIVE}};

static bool parse_direction(const char *name, int *flags)
{
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        if (strcmp(name, directions[i].name) == 0) {
            *flags = directions[i].flag;
            return true;
        }
    }
    return raise_error(PyExc_ValueError, "direction must be 'send', 'receive' or 'both'");
}

static const char *direction_name(const Channel *channel)
{
    size_t i = COUNT_OF(directions) - 1;
    while (i > 0 && !(channel->flags & directions[i].flag))
        i--;
    return directions[i].name;
}

static bool open_end(Channel *self)
{
    Arena *arena = self->arena;
    PyObject *name = NULL;
    if (PyUnicode_FSConverter(self->name, &name) && py_arena_check_open(arena)) {
        struct call call = py_slow_call_begin(arena, NULL);
        self->handle =
            sbh_channel_open(arena->handle, PyBytes_AS_STRING(name), self->capacity, self->flags);
        py_slow_call_end(call);
        self->is_open = self->handle ? py_arena_check_open(arena) : raise_library_error() != NULL;
    }
    if (self->is_open)
        LIST_INSERT_HEAD(&arena->channels, self, link);
    Py_XDECREF(name);
    return self->is_open;
}

static PyObject *open_channel(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"arena",     "name", "direction",   "capacity",      "create",
                            "exclusive", "eof",  "drop_oldest", "allow_readers", NULL};
    Arena *arena = NULL;
    PyObject *name = NULL;
    PyObject *capacity_given = NULL;
    const char *direction = "both";
    struct {
        int create, exclusive, eof, drop_oldest, allow_readers;
    } given = {.create = true};
    size_t capacity = 0;
    int flags = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O|s$Oppppp:Channel", names, &ArenaType,
                                     &arena, &name, &direction, &capacity_given, &given.create,
                                     &given.exclusive, &given.eof, &given.drop_oldest,
                                     &given.allow_readers) ||
        !argument_size(capacity_given, "capacity", &capacity) ||
        !parse_direction(direction, &flags))
        return NULL;

    Channel *self = (Channel *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->arena = (Arena *)Py_NewRef(arena);
    self->capacity = capacity;
    self->flags = flags | (given.create && !py_arena_is_readonly(arena)) * SBH_CREATE |
                  given.exclusive * SBH_EXCL | given.eof * SBH_EOF |
                  given.drop_oldest * SBH_DROP_OLDEST | given.allow_readers * SBH_ALLOW_READERS;
    if (!PyUnicode_FSDecoder(name, &self->name) || !open_end(self))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void dealloc(Channel *self)
{
    py_channel_shut(self);
    Py_XDECREF(self->name);
    Py_DECREF(self->arena);
    PyObject_Free(self);
}

static PyObject *close_method(Channel *self, PyObject *Py_UNUSED(ignored))
{
    if (self->is_open && !py_check_no_calls(&self->calls))
        return NULL;
    py_channel_shut(self);
    Py_RETURN_NONE;
}

static PyObject *enter_method(Channel *self, PyObject *Py_UNUSED(ignored))
{
    return py_channel_check_open(self) ? Py_NewRef(self) : NULL;
}

static PyObject *exit_method(Channel *self, PyObject *const *Py_UNUSED(args),
                             Py_ssize_t Py_UNUSED(nargs))
{
    py_channel_shut(self);
    Py_RETURN_NONE;
}

static PyObject *fileno_method(Channel *self, PyObject *Py_UNUSED(ignored))
{
    if (!py_channel_check_open(self))
        return NULL;
    int fd = sbh_channel_fd(self->handle);
    return fd < 0 ? raise_library_error() : PyLong_FromLong(fd);
}

static PyObject *pickle_arguments(Channel *self, PyObject *Py_UNUSED(ignored))
{
    if (!py_channel_check_open(self))
        return NULL;
    int flags = self->flags;
    return Py_BuildValue("(OOs){sksisisisi}", self->arena, self->name, direction_name(self),
                         "capacity", self->capacity, "create", flags & SBH_CREATE, "eof",
                         flags & SBH_EOF, "drop_oldest", flags & SBH_DROP_OLDEST, "allow_readers",
                         flags & SBH_ALLOW_READERS);
}

static PyObject *get_name(Channel *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->name);
}

static PyObject *get_arena(Channel *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->arena);
}

static PyObject *get_closed(Channel *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(!self->is_open);
}

static PyObject *repr(Channel *self)
{
    return PyUnicode_FromFormat("<sbh.Channel %R in %R, %s>", self->name, self->arena->name,
                                self->is_open ? direction_name(self) : "closed");
}

#define SEND_PARAMETERS "item, timeout=None"
#define RECEIVE_PARAMETERS "timeout=None, *, raw=False"

static PyMethodDef methods[] = {
    FAST_METHOD("send", py_channel_send, SEND_PARAMETERS,
                "Queue an item. BlockingIOError if still full after timeout seconds."),
    FAST_METHOD("receive", py_channel_receive, RECEIVE_PARAMETERS,
                "Return the oldest item. BlockingIOError if still empty after timeout seconds."),
    FAST_METHOD("send_async", py_channel_send_async, SEND_PARAMETERS,
                "send() as a coroutine. If it is cancelled, nothing was sent."),
    FAST_METHOD("receive_async", py_channel_receive_async, RECEIVE_PARAMETERS,
                "receive() as a coroutine. If it is cancelled, nothing was received."),
    PLAIN_METHOD("fileno", fileno_method,
                 "Return a descriptor that is readable when receive(0) may succeed or end."),
    PLAIN_METHOD("close", close_method, "Close this end. Queued items stay in the channel."),
    CONTEXT_METHODS(enter_method, exit_method, "Close, and end other threads' waits."),
    PLAIN_METHOD("__getnewargs_ex__", pickle_arguments, ""),
    {0},
};

static PyGetSetDef properties[] = {
    {"name", (getter)get_name, NULL, "The channel's name.", NULL},
    {"arena", (getter)get_arena, NULL, "The arena that it is in.", NULL},
    {"closed", (getter)get_closed, NULL, "Whether this end has been closed.", NULL},
    {0},
};

PyTypeObject ChannelType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sbh.Channel",
    .tp_doc = "Channel(arena, " CHANNEL_PARAMETERS ")\n--\n\n"
              "One end of a bounded FIFO of items. It is iterable, and pickles by name.",
    .tp_basicsize = sizeof(Channel),
    .tp_new = open_channel,
    .tp_dealloc = (destructor)dealloc,
    .tp_repr = (reprfunc)repr,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)py_channel_next,
    .tp_as_async = &(PyAsyncMethods){.am_aiter = py_channel_iterate_async},
    .tp_methods = methods,
    .tp_getset = properties,
};
