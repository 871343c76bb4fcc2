#include "daemon/arena/lease.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/arena/revoke.h"
#include "daemon/arena/sweep.h"

#define LEASE_BLOCKS_MAX 65536U
#define LARGE_BLOCKS_MAX 512U

/* A batch takes no more than this share of what is left, so caches cannot starve each other. */
#define BATCH_SHARE 16

static uint64_t stride_of(const struct pending_lease *lease)
{
    return lease->capacity + COOKIE_BYTES;
}

static void forget(struct attachment *attachment)
{
    BOOKS_SET(attachment->books->lease.id, 0);
    journal_commit();
    LIST_REMOVE(attachment, in_leasing);
}

static bool is_written(const struct attachment *attachment)
{
    /* Pairs with the client's store after its last cookie. */
    return atomic_load(&attachment->token->lease_written) == attachment->books->lease.id;
}

void lease_conclude(struct attachment *attachment)
{
    const struct pending_lease *lease = &attachment->books->lease;
    if (!lease->id)
        return;
    if (!is_written(attachment)) {
        const struct wire_run *runs = lease_runs(attachment);
        struct heap_block block = {.capacity = lease->capacity};
        for (size_t run = 0; run < lease->run_count; run++)
            for (uint64_t i = 0; i < runs[run].count; i++) {
                block.offset = runs[run].offset + i * stride_of(lease);
                return_to_heap(attachment->arena, &block, attachment->books->id);
            }
        sweep_wake(attachment->arena);
    }
    forget(attachment);
}

void leases_poll(struct arena *arena)
{
    for (struct attachment *attachment = LIST_FIRST(&arena->leasing), *next; attachment;
         attachment = next) {
        next = LIST_NEXT(attachment, in_leasing);
        if (is_written(attachment))
            forget(attachment);
    }
}

bool lease_may_commit(const struct arena *arena, uint64_t offset, uint64_t size)
{
    const struct attachment *attachment;
    LIST_FOREACH(attachment, &arena->leasing, in_leasing)
    {
        uint64_t page = attachment->books->lease.huge_page;
        if (page && page < offset + size && offset < page + HUGE_PAGE_BYTES)
            return true;
    }
    return false;
}

/* Removes from a sorted list the blocks in [first, last]. */
static size_t cut_out(struct heap_block *blocks, size_t count, uint64_t first, uint64_t last)
{
    if (!count || last < blocks[0].offset || first > blocks[count - 1].offset)
        return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (blocks[i].offset < first || blocks[i].offset > last)
            blocks[kept++] = blocks[i];
    return kept;
}

static size_t cut_out_pending(const struct arena *arena, struct heap_block *blocks, size_t count)
{
    const struct attachment *attachment;
    LIST_FOREACH(attachment, &arena->leasing, in_leasing)
    {
        const struct pending_lease *lease = &attachment->books->lease;
        const struct wire_run *runs = lease_runs(attachment);
        for (size_t run = 0; count && run < lease->run_count; run++)
            count = cut_out(blocks, count, runs[run].offset,
                            runs[run].offset + (runs[run].count - 1) * stride_of(lease));
    }
    return count;
}

size_t list_settled_blocks(const struct arena *arena, uint64_t *from, uint64_t to,
                           struct heap_block *blocks, size_t max)
{
    size_t count = heap_list(arena->heap, *from, to, blocks, max);
    *from = count == max ? blocks[count - 1].offset + 1 : to;
    return cut_out_pending(arena, blocks, count);
}

void lease_take_surplus(struct attachment *attachment, const uint64_t *offsets, size_t count)
{
    struct arena *arena = attachment->arena;
    const struct view *view = arena_view(arena);
    leases_poll(arena);
    for (size_t i = 0; i < count; i++) {
        struct heap_block block;
        if (!heap_find(arena->heap, offsets[i], &block) || !cut_out_pending(arena, &block, 1))
            continue;
        uint64_t at = cookie_at(block.offset);
        uint64_t cookie = word_load(view, at);
        uint64_t shape = shape_of(cookie_size(cookie), attachment->books->id);
        if (cookie == seal(view, at, free_fields(shape, FREE_CACHED)))
            revoke_block(arena, &block, cookie);
    }
    journal_commit();
    sweep_wake(arena);
}

static enum outcome refuse_over_limit(const struct arena *arena, enum bound bound, const char *what)
{
    const char *name = arena->name.name;
    if (bound == BOUND_ARENA)
        return refuse(ENOMEM,
                      "arena '%s' has no room for %s: it uses %s of its limit of %s; see who holds "
                      "it with 'sbhctl clients', or raise the limit with 'sbhctl set'",
                      name, what, format_size(arena->charged).text,
                      format_size(arena->books->settings.limit).text);
    return refuse(ENOMEM,
                  "arena '%s' has no room for %s within the %s of %s; free some memory, or raise "
                  "that limit in the daemon's configuration",
                  name, what, bound == BOUND_USER ? "owner's user_limit" : "total_limit",
                  format_size(bound == BOUND_USER ? root->user_limit : root->total_limit).text);
}

enum outcome make_room(struct arena *arena, uint64_t *ticket, const char *what)
{
    journal_rollback();
    enum bound bound;
    arena_room(arena, &bound);
    bool asked = *ticket;
    enum outcome outcome = DONE;
    if (!asked)
        *ticket = sweep_ticket();
    for (uint32_t index = 0; index < arena_end; index++) {
        struct arena *other = arenas[index];
        if (!other || (other != arena && bound == BOUND_ARENA) ||
            (bound == BOUND_USER && other->name.owner != arena->name.owner))
            continue;
        if (!asked && other->books)
            sweep_ask_for(other, SWEEP_REVOKE, *ticket);
        if (!sweep_has_served(other, *ticket))
            outcome = WAITING;
    }
    return outcome == WAITING ? WAITING : refuse_over_limit(arena, bound, what);
}

static enum outcome make_room_for_block(struct arena *arena, uint64_t *ticket, uint64_t capacity)
{
    char what[64];
    (void)snprintf(what, sizeof what, "a block of %s", format_size(capacity).text);
    if (capacity > arena->books->settings.limit)
        return refuse_over_limit(arena, BOUND_ARENA, what);
    return make_room(arena, ticket, what);
}

static uint64_t client_room(const struct arena *arena, uint32_t id)
{
    uint64_t limit = arena->books->settings.client_limit;
    return limit ? limit - MIN(limit, arena->books->ids[id].leased) : UINT64_MAX;
}

static enum outcome make_client_room(struct arena *arena, uint64_t *ticket, uint64_t capacity)
{
    if (sweep_wait(arena, SWEEP_REVOKE, ticket) == WAITING)
        return WAITING;
    return refuse(ENOMEM,
                  "a block of %s would take this attachment past the client_limit of arena '%s', "
                  "%s; free some blocks, or raise it in the daemon's configuration",
                  format_size(capacity).text, arena->name.name,
                  format_size(arena->books->settings.client_limit).text);
}

static size_t carve_small(struct arena *arena, uint64_t capacity, uint64_t count,
                          struct wire_run *runs)
{
    _Static_assert(sizeof *runs == sizeof(struct heap_run), "the heap writes runs in place");
    enum bound bound;
    size_t carved = heap_alloc_small(arena->heap, capacity, count, arena_room(arena, &bound),
                                     (struct heap_run *)runs, WIRE_RUNS_MAX);
    arena_recharge(arena);
    return carved;
}

static uint64_t placement_for(uint64_t capacity)
{
    /* A huge block gets its window to itself, so that no busy neighbour keeps it from the sweep. */
    if (capacity < 2 * HUGE_PAGE_BYTES)
        return capacity >= HUGE_MIN ? GROUP_BYTES : 0;
    return HUGE_PAGE_BYTES;
}

static size_t carve_large(struct arena *arena, const struct lease_order *order, uint64_t count,
                          struct wire_run *runs, bool *zeroed)
{
    uint64_t alignment = MAX(order->alignment, placement_for(order->capacity));
    size_t carved = 0;
    *zeroed = true;
    for (; carved < MIN(count, (uint64_t)LARGE_BLOCKS_MAX); carved++) {
        enum bound bound;
        bool fresh;
        uint64_t offset = heap_alloc_large(arena->heap, order->capacity, alignment,
                                           arena_room(arena, &bound), &fresh);
        if (!offset)
            break;
        runs[carved] = (struct wire_run){offset, 1};
        *zeroed &= fresh;
        arena_recharge(arena);
    }
    return carved;
}

/* If a lease has begun a huge page that nothing else uses, commits the rest and returns it. The
 * next leases fill that, or else the sweep releases it. */
static uint64_t commit_huge_page(struct arena *arena, const struct wire_run *runs, size_t count,
                                 uint64_t capacity)
{
    uint64_t last = runs[count - 1].offset;
    uint64_t page = round_down(last, HUGE_PAGE_BYTES);
    uint64_t rest = MIN(round_up(last + capacity, GROUP_BYTES), page + HUGE_PAGE_BYTES);
    bool begins_it = false;
    for (size_t run = 0; run < count; run++)
        begins_it |= runs[run].offset - page <= PAGE_BYTES + LARGE_HEADER_BYTES;
    enum bound bound;
    if (!begins_it || arena_room(arena, &bound) < BATCH_SHARE * HUGE_PAGE_BYTES ||
        !heap_is_uncommitted(arena->heap, rest, page + HUGE_PAGE_BYTES - rest))
        return 0;
    heap_commit_ahead(arena->heap, page, HUGE_PAGE_BYTES);
    return page;
}

static bool order_is_valid(const struct lease_order *order)
{
    if (!order->alignment)
        return order->capacity <= SMALL_MAX && order->capacity == small_capacity(order->capacity);
    return order->capacity && order->capacity % LARGE_GRANULE == 0 &&
           order->alignment >= LARGE_GRANULE && order->alignment <= ALIGNMENT_MAX &&
           (order->alignment & (order->alignment - 1)) == 0;
}

enum outcome lease_grant(struct attachment *attachment, const struct lease_order *order,
                         uint64_t *ticket, uint32_t *flags)
{
    struct arena *arena = attachment->arena;
    struct attachment_books *books = attachment->books;
    if (!order_is_valid(order))
        return refuse(EINVAL, "no block has the capacity and alignment that this lease asks for");
    lease_conclude(attachment);
    if (order->capacity > arena->books->settings.limit)
        return make_room_for_block(arena, ticket, order->capacity);
    uint64_t allowance = client_room(arena, books->id);
    if (order->capacity > allowance)
        return make_client_room(arena, ticket, order->capacity);

    enum bound bound;
    uint64_t room = arena_room(arena, &bound);
    uint64_t share = MIN(MAX(room / BATCH_SHARE, 4 * PAGE_BYTES), allowance / 4);
    uint64_t count = MIN(share / MAX(order->capacity, order->alignment), order->count);
    count = MAX(MIN(count, (uint64_t)LEASE_BLOCKS_MAX), UINT64_C(1));

    /* No lease is pending, so nothing reads the runs, and they need no journal. */
    struct wire_run *runs = lease_runs(attachment);
    bool zeroed = false;
    size_t run_count = order->alignment ? carve_large(arena, order, count, runs, &zeroed)
                                        : carve_small(arena, order->capacity, count, runs);
    if (!run_count)
        return make_room_for_block(arena, ticket, order->capacity);

    uint64_t leased = arena->books->ids[books->id].leased;
    for (size_t run = 0; run < run_count; run++)
        leased += runs[run].count * order->capacity;
    BOOKS_SET(arena->books->ids[books->id].leased, leased);
    uint64_t huge_page =
        order->is_growing ? commit_huge_page(arena, runs, run_count, order->capacity) : 0;
    *flags = (zeroed ? WIRE_ZEROED : 0) | (huge_page ? WIRE_HUGE_PAGE : 0) |
             (*ticket ? WIRE_CROWDED : 0);
    BOOKS_SET(books->lease,
              ((struct pending_lease){order->id, order->capacity, run_count, huge_page}));
    LIST_INSERT_HEAD(&arena->leasing, attachment, in_leasing);
    sweep_wake(arena);
    return DONE;
}

enum outcome lease_resize(struct attachment *attachment, uint64_t block, uint64_t capacity,
                          uint64_t *ticket)
{
    struct arena *arena = attachment->arena;
    struct heap_block found;
    struct hold hold;
    leases_poll(arena);
    if (!heap_find(arena->heap, block, &found) || found.tier == HEAP_SMALL ||
        ring_entry(arena, block) || !cut_out_pending(arena, &found, 1) || !capacity ||
        capacity % LARGE_GRANULE != 0 ||
        !hold_find(arena_view(arena), block, attachment->books->id, &hold) || hold.root)
        return refuse(EINVAL, "only the sole holder of a large block can resize it");
    uint32_t lessee = cookie_lessee(hold.word);
    uint64_t growth = capacity - MIN(capacity, found.capacity);
    if (growth > client_room(arena, lessee))
        return make_client_room(arena, ticket, capacity);

    enum bound bound;
    uint64_t room = arena_room(arena, &bound);
    if (capacity > arena->books->settings.limit + found.capacity)
        return make_room_for_block(arena, ticket, capacity);
    if (!heap_resize(arena->heap, block, capacity, room))
        return growth > room ? make_room_for_block(arena, ticket, capacity)
                             : refuse(ENOSPC, "the block cannot grow where it is");
    uint64_t *leased = &arena->books->ids[lessee].leased;
    BOOKS_SET(*leased, *leased - MIN(*leased, found.capacity) + capacity);
    sweep_wake(arena);
    return DONE;
}
