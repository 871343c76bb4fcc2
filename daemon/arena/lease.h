/* Leases: batches of blocks for a client's caches, within the limits. */
#pragma once

#include "daemon/arena/attachment.h"

struct lease_order {
    uint64_t id;
    uint64_t capacity;
    uint32_t alignment; /* 0: small blocks */
    uint32_t count;
    bool is_growing;
};

/* Carves the attachment's pending lease, and gives the reply's flags. `ticket` is as for
 * sweep_wait. */
enum outcome lease_grant(struct attachment *attachment, const struct lease_order *order,
                         uint64_t *ticket, uint32_t *flags);

static inline struct wire_run *lease_runs(const struct attachment *attachment)
{
    return root->runs[attachment->index];
}

/* Ends the pending lease: as written if the token says so, else by taking it back. Commits. */
void lease_conclude(struct attachment *attachment);

/* Concludes those of an arena that were written. Commits. */
void leases_poll(struct arena *arena);

/* Whether a client that has yet to write its lease may commit some of a range, free or not. */
bool lease_may_commit(const struct arena *arena, uint64_t offset, uint64_t size);

/* Lists the blocks of a range that are in no pending lease, and so have a cookie. Returns their
 * number, and moves *from past all that were looked at. */
size_t list_settled_blocks(const struct arena *arena, uint64_t *from, uint64_t to,
                           struct heap_block *blocks, size_t max);

/* Revokes those of `offsets` that are free in this attachment's caches. Commits. */
void lease_take_surplus(struct attachment *attachment, const uint64_t *offsets, size_t count);

/* Resizes, in place, a large block that the attachment holds alone. */
enum outcome lease_resize(struct attachment *attachment, uint64_t block, uint64_t capacity,
                          uint64_t *ticket);

/* For any request that found no room for `what`: has idle memory taken back, and if that has
 * been done, refuses with the limit that is in the way. */
enum outcome make_room(struct arena *arena, uint64_t *ticket, const char *what);
