/* Opening and closing the ends of channels. */
#include "client/lib/channel/channel.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/debug/annotate.h"
#include "client/lib/pins.h"

#define CHANNEL_FLAGS                                                                              \
    (SBH_CREATE | SBH_EXCL | SBH_SEND | SBH_RECEIVE | SBH_DROP_OLDEST | SBH_EOF | SBH_ALLOW_READERS)

struct wire_packet channel_request(const sbh_channel *channel, enum wire_op op)
{
    struct wire_packet request = {.message.op = (uint8_t)op};
    request.message.body.channel.end = channel->end;
    return request;
}

static int open_end(sbh_channel *channel, struct attachment *attachment, uint64_t capacity,
                    int flags)
{
    const struct view *view = &channel->arena->view;
    struct wire_packet request = {.message = {.op = WIRE_CHANNEL_OPEN, .flags = (uint32_t)flags}};
    struct wire_packet reply = {0};
    request.message.body.channel.capacity = (uint32_t)capacity;
    if (put_name(&request, channel->name) < 0 || attachment_call(attachment, &request, &reply) < 0)
        return -1;
    uint64_t ring = reply.message.body.channel.ring;
    capacity = reply.message.body.channel.capacity;
    if (!capacity || capacity > RING_CAPACITY_MAX || ring % APART != 0 ||
        !view_has_block(view, ring, ring_bytes(capacity)))
        return fail(EPROTO, "the daemon named a ring that is outside the arena");
    annotate_clear(channel->arena, ring, ring_bytes(capacity));
    ring_open(&channel->ring, view, ring, capacity);
    channel->undelivered = 0;
    channel->end = reply.message.body.channel.end;
    /* Publishes the rest to the other threads of a forked child. */
    channel->attachment = attachment;
    return 0;
}

static int settle_flags(const sbh_arena *arena, int *flags)
{
    if (check_flags(*flags, CHANNEL_FLAGS, "sbh_channel_open") < 0)
        return -1;
    if (*flags & SBH_EXCL && !(*flags & SBH_CREATE))
        return fail(EINVAL, "SBH_EXCL means nothing without SBH_CREATE");
    if (!(*flags & (SBH_SEND | SBH_RECEIVE)))
        *flags |= SBH_RECEIVE | (arena->is_writable ? SBH_SEND : 0);
    return 0;
}

sbh_channel *sbh_channel_open(sbh_arena *arena, const char *name, size_t capacity, int flags)
{
    struct attachment *attachment = attachment_of(arena);
    if (!attachment || settle_flags(arena, &flags) < 0 ||
        put_name(&(struct wire_packet){0}, name) < 0)
        return NULL;
    if (capacity > RING_CAPACITY_MAX)
        return FAIL_NULL(EINVAL, "a channel's capacity is at most %u, and %zu is more",
                         RING_CAPACITY_MAX, capacity);
    sbh_channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return fail_for_memory(), NULL;
    channel->arena = arena;
    channel->flags = flags;
    memcpy(channel->name, name, strlen(name) + 1);
    if (open_end(channel, attachment, capacity, flags) < 0) {
        free(channel);
        return NULL;
    }
    pthread_mutex_lock(&process_lock);
    LIST_INSERT_HEAD(&arena->channels, channel, in_arena);
    pthread_mutex_unlock(&process_lock);
    return channel;
}

struct attachment *channel_reopen(sbh_channel *channel)
{
    if (!channel)
        return fail_with(EINVAL, "the channel is NULL; did sbh_channel_open fail?"), NULL;
    sbh_arena *arena = channel->arena;
    struct attachment *attachment = attachment_of(arena);
    if (!attachment)
        return NULL;
    pthread_mutex_lock(&arena->join_lock);
    int result = 0;
    if (channel->attachment != attachment) {
        /* One of the parent's threads may have held the lock. If the parent has closed the
         * channel, and so ended it, it is made again. */
        pthread_mutex_init(&channel->lock, NULL);
        channel_close_sockets(channel);
        result = open_end(channel, attachment, channel->ring.capacity,
                          (channel->flags & ~SBH_EXCL) | (arena->is_writable ? SBH_CREATE : 0));
    }
    pthread_mutex_unlock(&arena->join_lock);
    return result == 0 ? attachment : NULL;
}

static void discard(sbh_channel *channel)
{
    pthread_mutex_lock(&process_lock);
    LIST_REMOVE(channel, in_arena);
    pthread_mutex_unlock(&process_lock);
    channel_close_sockets(channel);
    free(channel);
}

void sbh_channel_close(sbh_channel *channel)
{
    if (!channel)
        return;
    int saved_errno = errno;
    if (channel->attachment == channel->arena->attachment) {
        if (channel->undelivered)
            pin_release(channel->attachment, channel->undelivered);
        struct wire_packet request = channel_request(channel, WIRE_CHANNEL_CLOSE);
        attachment_call(channel->attachment, &request, &(struct wire_packet){0});
    }
    discard(channel);
    errno = saved_errno;
}

void channels_discard(sbh_arena *arena)
{
    for (sbh_channel *channel = LIST_FIRST(&arena->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, in_arena);
        discard(channel);
    }
}
