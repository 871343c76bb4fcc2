/* Giving memory back. Nothing here can be undone, and nothing needs to be: the pages were free
 * when the transaction began, and the books pages hold only zeros, over which a rollback writes
 * whatever the journal has. At worst some pages count as committed until the next release. */
#include "daemon/heap/small.h"
#include "daemon/heap/summary.h"
#include "daemon/heap/zones.h"

/* A call to the OS takes about as long as releasing this much more. */
#define CALL_OVERHEAD_BYTES (16 * KIB)

/* Adjacent ranges are gathered, and released together. */
struct batch {
    struct heap *heap;
    const struct heap_releaser *releaser;
    struct span pages; /* as offsets */
    struct span books; /* from the start of the books */
    uint64_t work;
};

static void flush(struct batch *batch, struct span *span)
{
    const struct heap_releaser *releaser = batch->releaser;
    uint64_t size = span->end - span->start;
    if (size == 0)
        return;
    if (span == &batch->pages)
        releaser->release(releaser->context, span->start, size);
    else
        releaser->release_books(releaser->context, (char *)batch->heap + span->start, size);
    batch->work += CALL_OVERHEAD_BYTES;
}

/* Adds the pages of a mask whose bit 0 is at `origin`. */
static void gather(struct batch *batch, struct span *span, uint64_t origin, uint64_t pages)
{
    while (pages) {
        uint64_t rest = pages & (pages + (pages & -pages));
        uint64_t start = origin + lowest_bit(pages) * PAGE_BYTES;
        if (start != span->end) {
            flush(batch, span);
            span->start = start;
        }
        span->end = origin + (highest_bit(pages ^ rest) + 1) * PAGE_BYTES;
        pages = rest;
    }
}

static void release_pages(struct batch *batch, uint64_t zone)
{
    struct zone *entry = zone_entry(batch->heap, zone);
    struct district *district = district_of(batch->heap, zone);
    uint64_t count = 0;
    for (uint64_t word = 0; word < ZONE_PAGE_WORDS; word++) {
        uint64_t origin = batch->heap->base + zone * ZONE_BYTES + word * WORD_BITS * PAGE_BYTES;
        gather(batch, &batch->pages, origin, entry->waiting[word]);
        count += count_bits(entry->waiting[word]);
        word_update(&entry->committed[word], entry->committed[word] & ~entry->waiting[word]);
        word_update(&entry->waiting[word], 0);
    }
    word_update(&district->committed_pages, district->committed_pages - count);
    batch->work += count * PAGE_BYTES;
}

static void release_books(struct batch *batch, uint64_t zone)
{
    struct zone *entry = zone_entry(batch->heap, zone);
    struct district *district = district_of(batch->heap, zone);
    uint64_t needed = zone_books_needed(entry);
    uint64_t count = count_bits(entry->resident & ~needed);
    if (count == 0)
        return;
    /* Pages that were never touched are included, so that neighbouring zones join up. */
    gather(batch, &batch->books, batch->heap->zone_books_at + zone * sizeof(struct zone_books),
           ~needed & bits_through(ZONE_BOOKS_PAGES - 1));
    BOOKS_SET(entry->resident, (uint16_t)needed);
    BOOKS_SET(district->resident_pages, district->resident_pages - count);
    batch->work += count * PAGE_BYTES;
}

bool heap_release(struct heap *heap, uint64_t max_bytes, bool all,
                  const struct heap_releaser *releaser)
{
    if (all)
        region_close_spare(heap);
    struct batch batch = {.heap = heap, .releaser = releaser};
    while (heap_has_releasable(heap) && batch.work < MAX(max_bytes, 1)) {
        uint64_t zone = summary_next(heap, 0, SUMMARY_FLAGS, ZONE_HAS_RELEASABLE);
        release_pages(&batch, zone);
        release_books(&batch, zone);
        zone_refresh(heap, zone);
    }
    flush(&batch, &batch.pages);
    flush(&batch, &batch.books);
    return heap_has_releasable(heap);
}

bool heap_has_releasable(const struct heap *heap)
{
    return summary_root(heap)->words[SUMMARY_FLAGS] & ZONE_HAS_RELEASABLE;
}
