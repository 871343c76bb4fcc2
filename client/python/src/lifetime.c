#include "lifetime.h"

unsigned fork_generation;

static unsigned running_count(const struct running_calls *calls)
{
    return calls->generation == fork_generation ? calls->count : 0;
}

static void count_call(struct running_calls *calls)
{
    *calls = (struct running_calls){running_count(calls) + 1, fork_generation};
}

bool py_check_no_calls(const struct running_calls *calls)
{
    return running_count(calls) == 0 ||
           raise_os_error(EBUSY, "cannot close while another thread is waiting or working on it");
}

void py_arena_settle(Arena *arena)
{
    if (arena->is_open || !arena->handle || arena->views || arena->lent_holds ||
        running_count(&arena->calls))
        return;
    sbh_arena *handle = arena->handle;
    arena->handle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sbh_close(handle);
    PyEval_RestoreThread(thread);
}

static void settle_channel(Channel *channel)
{
    if (channel->is_open || running_count(&channel->calls))
        return;
    if (channel->arena->handle) /* else it went with the arena */
        sbh_channel_close(channel->handle);
    channel->handle = NULL;
}

void py_hold_settle(Hold *hold)
{
    if (hold->is_open || !hold->data || hold->views || hold->is_moving || hold->is_lent)
        return;
    if (hold->arena->handle && !py_hold_is_inherited(hold))
        sbh_free(hold->arena->handle, hold->data);
    hold->data = NULL;
}

void py_hold_shut(Hold *hold)
{
    hold->is_open = false;
    py_hold_settle(hold);
}

void py_channel_shut(Channel *channel)
{
    if (!channel->is_open)
        return;
    LIST_REMOVE(channel, link);
    channel->is_open = false;
    settle_channel(channel);
}

void py_arena_shut(Arena *arena)
{
    arena->is_open = false;
    while (!LIST_EMPTY(&arena->channels))
        py_channel_shut(LIST_FIRST(&arena->channels));
    py_arena_settle(arena);
}

struct call py_slow_call_begin(Arena *arena, Channel *channel)
{
    count_call(&arena->calls);
    if (channel)
        count_call(&channel->calls);
    return (struct call){arena, channel, PyEval_SaveThread()};
}

void py_slow_call_end(struct call call)
{
    int code = errno;
    PyEval_RestoreThread(call.thread);
    if (call.channel) {
        call.channel->calls.count--;
        settle_channel(call.channel);
    }
    call.arena->calls.count--;
    py_arena_settle(call.arena);
    errno = code;
}
