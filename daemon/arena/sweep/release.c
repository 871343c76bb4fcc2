#include "daemon/arena/sweep/release.h"

#include <unistd.h>

#include "daemon/arena/pending.h"
#include "daemon/arena/sweep/sweep.h"
#include "proto/mark.h"

#define PUNCH_TRIES 4
#define PUNCH_PAUSE_US 1000

bool release_spares(const struct arena *arena, uint64_t offset)
{
    const struct heap_plan *plan = &arena->punching;
    for (size_t i = 0; i < plan->count; i++)
        if (offset - plan->ranges[i].offset < plan->ranges[i].size)
            return false;
    bool committed;
    heap_page_use(arena->heap, offset, &committed);
    return committed;
}

/* Makes every cached address in a range stale. */
static void outdate_windows(struct arena *arena, struct heap_range range)
{
    const struct view *view = arena_view(arena);
    uint64_t end = range.offset + range.size;
    /* A large block's header can lie in the window before the block's. But if the next window has
     * a block, it is not one that was freed here, and that window keeps its caches. */
    struct heap_block next;
    if (end % GROUP_BYTES != 0 || !heap_list(arena->heap, end, end + GROUP_BYTES, &next, 1))
        end = MIN(end + LARGE_HEADER_BYTES, view->span);
    for (uint64_t window = range.offset >> WINDOW_SHIFT; window << WINDOW_SHIFT < end; window++)
        atomic_fetch_add(mark_of_window(view, window), MARK_GENERATION);
}

/* The kernel frees a part of a huge page only if it can split the page, and of a 16 or 64 KiB page
 * never. So a punch takes in the released pages beside it, up to the ends of its huge pages. */
static struct heap_range widen(const struct heap *heap, struct heap_range range)
{
    uint64_t start = range.offset;
    uint64_t end = start + range.size;
    for (uint64_t step = HUGE_PAGE_BYTES / 2; step >= PAGE_BYTES; step /= 2) {
        if (step <= start % HUGE_PAGE_BYTES && heap_is_uncommitted(heap, start - step, step))
            start -= step;
        if (step <= round_up(end, HUGE_PAGE_BYTES) - end && heap_is_uncommitted(heap, end, step))
            end += step;
    }
    return (struct heap_range){start, end - start};
}

/* Widens the plan's ranges, and makes one of those that then overlap. */
static void widen_plan(const struct heap *heap, struct heap_plan *plan)
{
    size_t count = 0;
    struct heap_range *last = NULL;
    for (size_t i = 0; i < plan->count; i++) {
        struct heap_range range = plan->ranges[i];
        if (!range.size) {
            plan->ranges[count++] = range;
            continue;
        }
        range = widen(heap, range);
        if (last && range.offset <= last->offset + last->size) {
            last->size = range.offset + range.size - last->offset;
        } else {
            last = &plan->ranges[count++];
            *last = range;
        }
    }
    plan->count = count;
}

/* False if the kernel has only cleared some of the pages. */
static bool punch_range(const struct segment *memory, struct heap_range range)
{
    uint64_t end = range.offset + range.size;
    for (uint64_t start = range.offset, stop; start < end; start = stop) {
        stop = MIN(round_down(start, HUGE_PAGE_BYTES) + 2 * PUNCH_SLICE, end);
        segment_punch(memory, start, stop - start);
    }
    return !segment_has_pages(memory, range.offset, range.size);
}

/* A split fails while anyone refers to the page, as a fault or an exit does for a moment. */
static void punch_pages(void *context)
{
    struct arena *arena = context;
    bool is_gone[HEAP_PLAN_RANGES] = {0};
    for (unsigned tries = 1;; tries++) {
        bool all_are_gone = true;
        for (size_t i = 0; i < arena->punching.count; i++) {
            is_gone[i] = is_gone[i] || punch_range(&arena->memory, arena->punching.ranges[i]);
            all_are_gone &= is_gone[i];
        }
        if (all_are_gone || tries == PUNCH_TRIES)
            return;
        usleep(PUNCH_PAUSE_US);
    }
}

static void punch_books(void *context, void *start, uint64_t size)
{
    segment_punch_at(context, start, size);
}

static void finish_punching(void *context)
{
    struct arena *arena = context;
    if (arena->books) {
        struct heap_releaser releaser = {NULL, punch_books, &arena->store.segment};
        heap_finish_release(arena->heap, &arena->punching, &releaser);
        journal_commit();
        arena_recharge(arena);
    }
    arena->punching.count = 0;
    sweep_resume();
}

static void start_punching(struct arena *arena)
{
    for (size_t i = 0; i < arena->punching.count; i++)
        if (arena->punching.ranges[i].size)
            outdate_windows(arena, arena->punching.ranges[i]);
    widen_plan(arena->heap, &arena->punching);
    chore_start(&arena->chore, punch_pages, finish_punching, arena);
}

/* Ends the plan before a pending lease's huge page, if it meets one, and moves *from past that. */
static bool stop_at_pending_page(struct arena *arena, uint64_t *from)
{
    struct heap_plan *plan = &arena->punching;
    for (size_t i = 0; i < plan->count; i++) {
        struct heap_range *range = &plan->ranges[i];
        uint64_t page = lease_first_huge_page(arena, *range);
        if (!page)
            continue;
        range->size = page - MIN(page, range->offset);
        plan->count = i + (range->size > 0);
        *from = page + HUGE_PAGE_BYTES;
        return true;
    }
    return false;
}

bool release_some(struct arena *arena, uint64_t *from, bool all)
{
    leases_poll(arena);
    do {
        heap_plan_release(arena->heap, from, PUNCH_SLICE, all, &arena->punching);
        journal_commit();
    } while (stop_at_pending_page(arena, from) && !arena->punching.count);
    if (arena->punching.count) {
        start_punching(arena);
        return true;
    }
    chore_forgive(&arena->chore);
    bool more = records_release(&arena->store.records, all);
    for (uint32_t table = 0; !more && table < ARENA_TABLES; table++)
        table_release(&arena->tables[table]);
    arena_recharge(arena);
    return more;
}

void release_range(struct arena *arena, uint64_t offset, uint64_t size)
{
    uint64_t start = round_down(offset, PAGE_BYTES);
    uint64_t end = round_up(MIN(offset + size, heap_usage(arena->heap).top), PAGE_BYTES);
    arena->punching.ranges[0] = (struct heap_range){start, end - start};
    arena->punching.count = 1;
    start_punching(arena);
}

/* The last close would free the pages too, but all at once, in our loop or in systemd's. */
static void empty_segments(void *context)
{
    struct arena *arena = context;
    const struct segment *segments[] = {&arena->store.segment, &arena->memory};
    for (size_t i = 0; i < COUNT_OF(segments); i++)
        for (uint64_t cursor = 0; segment_empty_some(segments[i], &cursor);)
            continue;
    /* Only a client's own calls on the file leave anything for this, so it may well be late. */
    segment_empty_thoroughly(&arena->memory);
}

static void finish_emptying(void *arena)
{
    arena_leave(arena);
}

void release_everything(struct arena *arena)
{
    chore_start(&arena->chore, empty_segments, finish_emptying, arena);
}
