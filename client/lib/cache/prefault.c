#include "client/lib/cache/prefault.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/futex.h"
#include "proto/mark.h"

#define MADV_COLLAPSE_ 25 /* Linux 6.1; before that it fails, and small pages serve */
#define WORTH_A_CALL (4 * PAGE_BYTES)
#define WORTH_ASKING (16 * MIB)               /* which pages are there, before clearing */
#define SMALL_PAGES_TIME (1200 * MICROSECOND) /* for a huge page's worth, roughly */
#define LOSS_ALLOWED (8 * MILLISECOND)
#define PASSED_OVER_BETWEEN_TRIES 64
#define SAMPLES 8
#define PAGES_ASKED 1024

static void populate(const struct view *view, uint64_t start, uint64_t end)
{
    start = round_down(start, (uint64_t)getpagesize());
    if (end - start >= WORTH_A_CALL)
        madvise(view_at(view, start), end - start, MADV_POPULATE_WRITE);
}

/* A huge page usually costs a fifth of what its small pages would. But it costs several times as
 * much where the kernel must compact memory first, or a hypervisor has taken free huge pages
 * back. So the time lost on them is counted, and past an allowance only a few more are tried. */
static bool collapse(const struct view *view, uint64_t start)
{
    static _Atomic int64_t time_lost;
    static _Atomic uint32_t passed_over;
    if (getpagesize() != PAGE_BYTES)
        return false; /* the kernel's huge pages are larger too */
    if (time_lost >= LOSS_ALLOWED && ++passed_over % PASSED_OVER_BETWEEN_TRIES != 0)
        return false;
    int64_t began = now_ns();
    /* The kernel makes a huge page only where at least one small one is. */
    bool made = madvise(view_at(view, start), PAGE_BYTES, MADV_POPULATE_WRITE) == 0 &&
                madvise(view_at(view, start), HUGE_PAGE_BYTES, MADV_COLLAPSE_) == 0;
    int64_t lost = time_lost + now_ns() - began - (made ? SMALL_PAGES_TIME : 0);
    time_lost = MIN(MAX(lost, INT64_C(0)), LOSS_ALLOWED);
    return made;
}

void prefault_range(const struct view *view, uint64_t offset, uint64_t size)
{
    int saved_errno = errno;
    uint64_t end = round_up(offset + size, PAGE_BYTES);
    for (uint64_t start = round_down(offset, PAGE_BYTES); start < end;) {
        uint64_t stop = MIN(round_down(start, HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES, end);
        if (stop - start < HUGE_PAGE_BYTES || !collapse(view, start))
            populate(view, start, stop);
        start = stop;
    }
    errno = saved_errno;
}

void prefault_runs(const struct view *view, const struct wire_run *runs, size_t count,
                   bool last_huge_page)
{
    int saved_errno = errno;
    if (last_huge_page)
        collapse(view, round_down(runs[count - 1].offset, HUGE_PAGE_BYTES));
    uint64_t start = 0;
    uint64_t end = 0;
    for (size_t run = 0; run < count; run++) {
        uint64_t page = round_down(runs[run].offset - COOKIE_BYTES, PAGE_BYTES);
        if (page > end || page + PAGE_BYTES < start) {
            populate(view, start, end);
            start = end = page;
        }
        start = MIN(start, page);
        end = MAX(end, page + PAGE_BYTES);
    }
    populate(view, start, end);
    errno = saved_errno;
}

/* The block may be anyone's by now, so this is only a guess; and it must not commit a page. */
__attribute__((no_sanitize("address", "thread"))) static bool page_has_data(const struct view *view,
                                                                            uint64_t offset)
{
    size_t page_size = (size_t)getpagesize();
    const volatile uint64_t *page = view_at(view, round_down(offset, page_size));
    unsigned char resident = 0;
    mincore((void *)page, page_size, &resident);
    for (size_t word = PAGE_BYTES / 16; resident & 1 && word < PAGE_BYTES / 8; word++)
        if (page[word])
            return true;
    return false;
}

static bool was_filled(const struct view *view, const struct fill_history *history)
{
    if (mark_with_heat(mark_load(view, history->block), HEAT_COLD) != history->mark)
        return false;
    for (uint64_t sample = 1; sample <= SAMPLES; sample++)
        if (!page_has_data(view, history->block + history->size / (SAMPLES + 1) * sample))
            return false;
    return true;
}

void prefault_if_likely_filled(const struct view *view, struct fill_history *history,
                               uint64_t block, uint64_t size)
{
    if (size < HUGE_MIN)
        return;
    int saved_errno = errno;
    if (size <= 2 * history->size && was_filled(view, history))
        prefault_range(view, block, size);
    *history =
        (struct fill_history){block, size, mark_with_heat(mark_load(view, block), HEAT_COLD)};
    errno = saved_errno;
}

/* A page that is not resident may be in swap, so it is removed and not just passed over. */
static void clear_pages(char *start, size_t size, bool are_resident)
{
    if (are_resident || madvise(start, size, MADV_REMOVE) < 0)
        memset(start, 0, size);
}

void clear_range(const struct view *view, uint64_t offset, uint64_t size)
{
    if (size < WORTH_ASKING) {
        memset(view_at(view, offset), 0, size);
        return;
    }
    int saved_errno = errno;
    size_t page = (size_t)getpagesize();
    char *start = view_at(view, round_up(offset, page));
    char *end = view_at(view, round_down(offset + size, page));
    memset(view_at(view, offset), 0, round_up(offset, page) - offset);
    memset(end, 0, (offset + size) % page);
    while (start < end) {
        unsigned char resident[PAGES_ASKED] = {0};
        size_t pages = MIN((size_t)(end - start) / page, sizeof resident);
        mincore(start, pages * page, resident);
        for (size_t first = 0, next = 1; first < pages; next++) {
            if (next < pages && (resident[next] & 1) == (resident[first] & 1))
                continue;
            clear_pages(start + first * page, (next - first) * page, resident[first] & 1);
            first = next;
        }
        start += pages * page;
    }
    errno = saved_errno;
}
