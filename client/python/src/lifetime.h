/* When arenas, channels and holds end.
 *
 * Each ends in two steps. Shutting makes it refuse all further use. Its C object is released
 * later, as soon as no view points into it and no thread is in a call on it. close() and free()
 * insist that both steps happen at once; the end of a `with` and the garbage collector do not.
 *
 * References point one way, View -> Hold -> Arena <- Channel, so there are no cycles. The GIL
 * guards every field. */
#pragma once

#include "errors.h"

#include <sys/queue.h>

/* Counts the forks that led to this process. What an earlier generation held, or was in the
 * middle of, is not this process's. */
extern unsigned fork_generation;

/* Calls that other threads are making without the GIL. */
struct running_calls {
    unsigned count;
    unsigned generation;
};

typedef struct Channel Channel;

typedef struct {
    PyObject ob_base;
    sbh_arena *handle; /* NULL once released */
    bool is_open;
    int flags;
    size_t views;
    size_t lent_holds;
    struct running_calls calls;    /* its channels' too */
    LIST_HEAD(, Channel) channels; /* the open ones */
    PyObject *name;
    PyObject *socket;
} Arena;

struct Channel {
    PyObject ob_base;
    sbh_channel *handle; /* NULL once released */
    bool is_open;
    int flags;
    size_t capacity;
    struct running_calls calls;
    LIST_ENTRY(Channel) link;
    Arena *arena;
    PyObject *name;
};

typedef struct {
    PyObject ob_base;
    char *data; /* NULL once released or moved away */
    size_t size;
    size_t views;
    Arena *arena;
    unsigned generation;
    bool is_open;
    bool is_moving; /* a thread is waiting to send it */
    bool is_lent;   /* it may have a view that is not counted, and lasts as long as this object */
} Hold;

static inline bool py_arena_check_open(const Arena *arena)
{
    return arena->is_open || raise_error(PyExc_ValueError, "the arena is closed");
}

static inline bool py_channel_check_open(const Channel *channel)
{
    return channel->is_open || raise_error(PyExc_ValueError, "the channel is closed");
}

static inline bool py_hold_is_inherited(const Hold *hold)
{
    return hold->generation != fork_generation;
}

void py_arena_shut(Arena *arena);
void py_channel_shut(Channel *channel);
void py_hold_shut(Hold *hold);

/* Releases what is shut, if nothing uses it any more. */
void py_arena_settle(Arena *arena);
void py_hold_settle(Hold *hold);

bool py_check_no_calls(const struct running_calls *calls);

/* A stretch of work on an open arena, and perhaps a channel, that keeps both from being released.
 * A slow one runs without the GIL, so either may have been shut by the time that it ends. */
struct call {
    Arena *arena;
    Channel *channel;
    PyThreadState *thread;
};

struct call py_slow_call_begin(Arena *arena, Channel *channel);
void py_slow_call_end(struct call call); /* keeps errno */

static inline struct call py_call_begin(Arena *arena, Channel *channel, bool is_slow)
{
    return is_slow ? py_slow_call_begin(arena, channel) : (struct call){0};
}

static inline void py_call_end(struct call call)
{
    if (call.thread)
        py_slow_call_end(call);
}

/* Whether filling so many bytes takes long enough to let other threads run. */
static inline bool is_slow_size(size_t size)
{
    return size >= (size_t)1 << 20;
}
