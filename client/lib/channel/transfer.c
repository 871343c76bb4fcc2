/* Sending and receiving. */
#include <poll.h>

#include "client/lib/channel/channel.h"
#include "client/lib/holding.h"
#include "proto/futex.h"

/* How often a read-only receiver asks again unprompted, in case a sender stopped before waking it.
 */
#define ASK_AGAIN_AFTER (4 * SECOND)

static struct wait wait_on(sbh_channel *channel, enum ring_side side, int timeout_ms)
{
    return (struct wait){.ring = &channel->ring,
                         .habits = &channel->habits[side],
                         .side = side,
                         .timeout_ms = timeout_ms};
}

static int fail_waiting(int error, enum ring_side side)
{
    if (error == EINTR)
        return fail_with(EINTR, "a signal interrupted the wait on the channel");
    return fail_with(EAGAIN, side == RING_SENDERS ? "the channel is full" : "the channel is empty");
}

static int fail_damaged(const sbh_channel *channel)
{
    return fail(EIO, "the ring of channel '%s' has been overwritten; close it everywhere to end it",
                printable(channel->name).text);
}

static int fail_wrong_way(const sbh_channel *channel, int direction)
{
    if (direction == SBH_SEND && !channel->arena->is_writable)
        return fail_read_only(channel->arena);
    return fail_with(EBADF, direction == SBH_SEND ? "this end was opened with SBH_RECEIVE only"
                                                  : "this end was opened with SBH_SEND only");
}

/* ---- Sending ---- */

static void drop_oldest(sbh_channel *channel, struct attachment *attachment)
{
    struct hold oldest;
    if (ring_receive(&channel->ring, &oldest, attachment->actor.id) != RING_DONE)
        return;
    atomic_fetch_add_explicit(&channel->ring.memory->dropped, 1, memory_order_relaxed);
    drop_any_hold(attachment, &oldest);
}

ALWAYS_INLINE int sent(sbh_channel *channel, struct cache *cache)
{
    if (!cache->next_slot)
        cache->next_slot = ring_next_slot(&channel->ring);
    if (unlikely(atomic_load(&channel->ring.memory->watcher_count)))
        channel_wake_watchers(channel);
    return 0;
}

/* Deals with a send that did not go through. 0 if it should be tried again. */
static int recover_send(sbh_channel *channel, enum ring_result result, struct wait *wait)
{
    struct attachment *attachment = channel_attachment(channel);
    if (!attachment)
        return -1;
    if (channel_side_has_left(channel, RING_RECEIVERS))
        return fail_with(EPIPE, "every receiver has left the channel");
    if (result == RING_BLOCKED &&
        (wait->has_spun || !wait->timeout_ms || channel->flags & SBH_DROP_OLDEST))
        result = ring_unblock(&channel->ring);
    if (result == RING_DAMAGED)
        return fail_damaged(channel);
    if (result == RING_BLOCKED && channel->flags & SBH_DROP_OLDEST) {
        drop_oldest(channel, attachment);
    } else if (result == RING_BLOCKED) {
        int error = wait_a_while(wait);
        return error ? fail_waiting(error, RING_SENDERS) : 0;
    }
    return 0;
}

__attribute__((noinline)) static int send_slowly(sbh_channel *channel, struct cache *cache,
                                                 const void *block, int timeout_ms,
                                                 enum ring_result result)
{
    struct wait wait = wait_on(channel, RING_SENDERS, timeout_ms);
    struct hold hold;
    do {
        int failed = recover_send(channel, result, &wait);
        int error = errno;
        if (find_own_hold(cache, block, "sbh_send", &hold) < 0)
            return -1;
        if (failed) {
            gain(cache->attachment, &hold);
            return errno = error, -1;
        }
        result = ring_send(&channel->ring, &hold, cache->attachment->actor.id);
    } while (result != RING_DONE);
    wait_end(&wait);
    return sent(channel, cache);
}

int sbh_send(sbh_channel *channel, const void *block, int timeout_ms)
{
    struct attachment *attachment = channel_attachment(channel);
    if (unlikely(!attachment))
        return -1;
    if (unlikely(!(channel->flags & SBH_SEND)))
        return fail_wrong_way(channel, SBH_SEND);
    LIBRARY_SCOPE(channel->arena);
    struct cache *cache = cache_of(channel->arena);
    struct hold hold;
    if (unlikely(!cache || find_own_hold(cache, block, "sbh_send", &hold) < 0))
        return -1;
    prepare_to_pass(cache, &hold);
    enum ring_result result = unlikely(channel_side_has_left(channel, RING_RECEIVERS))
                                  ? RING_CONTENDED
                                  : ring_send(&channel->ring, &hold, attachment->actor.id);
    return likely(result == RING_DONE) ? sent(channel, cache)
                                       : send_slowly(channel, cache, block, timeout_ms, result);
}

/* ---- Receiving ---- */

/* A thread that sends and receives by turns is about to send again. The lines that it needs for
 * that are on the peer's core, so they are fetched while those of this block are. */
ALWAYS_INLINE void *received(struct attachment *attachment, const struct hold *hold)
{
    struct cache *cache = attachment->arena->caches[thread_index];
    if (cache && cache->next_slot) {
        prefetch_to_write(view_at(&cache->view, cache->next_slot));
        lent_prefetch_next(cache);
        cache->next_slot = 0;
    }
    return gain(attachment, hold);
}

static int fail_ended(const sbh_channel *channel)
{
    struct ring_ends senders = atomic_load(&channel->ring.memory->ends[RING_SENDERS]);
    return senders.died ? fail_with(ECONNABORTED,
                                    "a sender ended without closing the channel, which is empty")
                        : fail_with(EPIPE, "every sender has closed the channel, which is empty");
}

/* *pointer is NULL on failure, and if the channel is empty. */
static int fetch_pinned(sbh_channel *channel, void **pointer)
{
    struct attachment *attachment = channel->attachment;
    struct wire_packet request = channel_request(channel, WIRE_CHANNEL_RECEIVE);
    struct wire_packet reply = {0};
    *pointer = NULL;
    if (attachment_lock_calls(attachment) < 0)
        return -1;
    int result = channel->undelivered ? 0 : attachment_call_locked(attachment, &request, &reply);
    uint64_t block = channel->undelivered ? channel->undelivered : reply.message.body.block.offset;
    if (block && !(*pointer = pinned_pointer(attachment, block)))
        result = -1;
    channel->undelivered = *pointer ? 0 : block;
    pthread_mutex_unlock(&attachment->call_lock);
    return result;
}

/* A read-only attachment cannot take a hold, so the daemon does, and it waits on a descriptor. */
static void *receive_through_daemon(sbh_channel *channel, int timeout_ms)
{
    for (int64_t deadline = deadline_after(timeout_ms);;) {
        channel_drain_watcher(channel);
        bool has_ended = channel_side_has_left(channel, RING_SENDERS);
        void *pointer;
        if (fetch_pinned(channel, &pointer) < 0 || pointer)
            return pointer;
        if (has_ended)
            return fail_ended(channel), NULL;
        int64_t left = deadline - now_ns();
        if (left <= 0)
            return fail_waiting(EAGAIN, RING_RECEIVERS), NULL;
        struct pollfd watcher = {.fd = sbh_channel_fd(channel), .events = POLLIN};
        if (watcher.fd < 0)
            return NULL;
        if (poll(&watcher, 1, (int)(MIN(left, ASK_AGAIN_AFTER) / MILLISECOND) + 1) < 0 &&
            errno == EINTR)
            return fail_waiting(EINTR, RING_RECEIVERS), NULL;
    }
}

__attribute__((noinline)) static void *receive_slowly(sbh_channel *channel, int timeout_ms,
                                                      enum ring_result result)
{
    struct wait wait = wait_on(channel, RING_RECEIVERS, timeout_ms);
    struct attachment *attachment = channel->attachment;
    struct hold hold;
    while (result != RING_DONE) {
        if (result == RING_DAMAGED)
            return fail_damaged(channel), NULL;
        /* The end counts only if the ring is still empty after it. */
        bool has_ended = channel_side_has_left(channel, RING_SENDERS);
        if (is_destroyed(attachment))
            return fail_destroyed(channel->arena), NULL;
        int error = result == RING_BLOCKED && !has_ended ? wait_a_while(&wait) : 0;
        if (error == EAGAIN && channel->watcher.inode)
            channel_rearm_watcher(channel);
        if (error)
            return fail_waiting(error, RING_RECEIVERS), NULL;
        result = ring_receive(&channel->ring, &hold, attachment->actor.id);
        if (result == RING_BLOCKED && has_ended)
            return fail_ended(channel), NULL;
    }
    wait_end(&wait);
    return received(attachment, &hold);
}

void *sbh_receive(sbh_channel *channel, int timeout_ms)
{
    struct attachment *attachment = channel_attachment(channel);
    if (unlikely(!attachment))
        return NULL;
    if (unlikely(!(channel->flags & SBH_RECEIVE)))
        return fail_wrong_way(channel, SBH_RECEIVE), NULL;
    if (unlikely(!channel->arena->is_writable))
        return receive_through_daemon(channel, timeout_ms);
    LIBRARY_SCOPE(channel->arena);
    struct hold hold;
    enum ring_result result = ring_receive(&channel->ring, &hold, attachment->actor.id);
    return likely(result == RING_DONE) ? received(attachment, &hold)
                                       : receive_slowly(channel, timeout_ms, result);
}
