/* One end of a channel. */
#pragma once

#include "client/lib/arena.h"
#include "client/lib/channel/wait.h"

/* The socket that wakes one watcher of the ring, borrowed from the daemon. */
struct waker {
    struct owned_socket socket;
    uint32_t serial;
};

struct sbh_channel {
    /* Whose end it is. In a forked child it is an ancestor's, until the child opens it again. */
    struct attachment *_Atomic attachment;
    sbh_arena *arena;
    int flags;
    struct ring ring;
    struct habits habits[RING_SIDES];

    pthread_mutex_t lock; /* over the wakers, and making the watcher */
    struct waker *wakers;
    int64_t borrow_after;
    struct owned_socket watcher;
    uint32_t watcher_slot, watcher_serial;

    /* Pinned by a read-only receive that then ran out of memory, and so due to the next one. The
     * call lock guards it. */
    uint64_t undelivered;

    uint64_t end;
    LIST_ENTRY(sbh_channel) in_arena;
    char name[OBJECT_NAME_MAX + 1];
};

struct attachment *channel_reopen(sbh_channel *channel);

/* This process's attachment, with the end open in it; or NULL, having failed. */
ALWAYS_INLINE struct attachment *channel_attachment(sbh_channel *channel)
{
    struct attachment *attachment = likely(channel) ? channel->attachment : NULL;
    return likely(attachment && attachment == channel->arena->attachment &&
                  !is_destroyed(attachment))
               ? attachment
               : channel_reopen(channel);
}

/* A request about this end. */
struct wire_packet channel_request(const sbh_channel *channel, enum wire_op op);

/* Frees an arena's ends without telling the daemon, which closes them with the attachment. */
void channels_discard(sbh_arena *arena);

/* Whether this end asked to know that `side` has come and gone, and it has. */
static inline bool channel_side_has_left(const sbh_channel *channel, enum ring_side side)
{
    return channel->flags & SBH_EOF &&
           ring_side_has_left(atomic_load(&channel->ring.memory->ends[side]),
                              channel->flags & (side == RING_SENDERS ? SBH_SEND : SBH_RECEIVE));
}

/* ---- Descriptors; see watch.c ---- */

void channel_wake_watchers(sbh_channel *channel);

/* Makes this end's descriptor unreadable. Something must then arm it again. */
void channel_drain_watcher(sbh_channel *channel);

/* After a receive has found nothing: leaves the descriptor readable only if there is more now. */
void channel_rearm_watcher(sbh_channel *channel);

void channel_close_sockets(sbh_channel *channel);
