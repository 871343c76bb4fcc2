#include "daemon/heap/boundaries.h"

#include "daemon/heap/summary.h"
#include "daemon/heap/zones.h"

#define WORD_SPAN (WORD_BITS * LARGE_GRANULE)
#define NOWHERE UINT64_MAX

static struct boundary_word *word_at(const struct heap *heap, uint64_t address)
{
    return &zone_books(heap, address / ZONE_BYTES)->boundaries[address % ZONE_BYTES / WORD_SPAN];
}

static uint64_t leaf_bit(uint64_t address)
{
    return bit(address % ZONE_BYTES / LEAF_BYTES);
}

static bool leaf_is_used(const struct heap *heap, uint64_t address)
{
    return zone_entry(heap, address / ZONE_BYTES)->leaves & leaf_bit(address);
}

/* The first boundary from `address` to the end of its leaf. */
static uint64_t scan_up(const struct heap *heap, uint64_t address)
{
    const struct boundary_word *word = word_at(heap, address);
    uint64_t found = (word->low | word->high) & bits_from(address / LARGE_GRANULE);
    for (address = round_down(address, WORD_SPAN); found == 0; found = word->low | word->high) {
        address += WORD_SPAN;
        if (address % LEAF_BYTES == 0)
            return NOWHERE;
        word++;
    }
    return address + lowest_bit(found) * LARGE_GRANULE;
}

/* The last boundary from the start of its leaf through `address`. */
static uint64_t scan_down(const struct heap *heap, uint64_t address)
{
    const struct boundary_word *word = word_at(heap, address);
    uint64_t found = (word->low | word->high) & bits_through(address / LARGE_GRANULE);
    for (address = round_down(address, WORD_SPAN); found == 0; found = word->low | word->high) {
        if (address % LEAF_BYTES == 0)
            return NOWHERE;
        address -= WORD_SPAN;
        word--;
    }
    return address + highest_bit(found) * LARGE_GRANULE;
}

enum extent_kind boundary_kind(const struct heap *heap, uint64_t address)
{
    if (address >= heap->top || !leaf_is_used(heap, address))
        return EXTENT_NONE;
    const struct boundary_word *word = word_at(heap, address);
    uint64_t mask = bit(address / LARGE_GRANULE);
    return (enum extent_kind)((word->low & mask ? 1 : 0) | (word->high & mask ? 2 : 0));
}

void boundary_set(struct heap *heap, uint64_t address, enum extent_kind kind)
{
    uint64_t zone = address / ZONE_BYTES;
    zone_books_use(heap, zone, BOOKS_FOR_EXTENTS);

    struct boundary_word *word = word_at(heap, address);
    uint64_t mask = bit(address / LARGE_GRANULE);
    word_update(&word->low, kind & 1U ? word->low | mask : word->low & ~mask);
    word_update(&word->high, kind & 2U ? word->high | mask : word->high & ~mask);

    bool used = kind != EXTENT_NONE || scan_up(heap, round_down(address, LEAF_BYTES)) != NOWHERE;
    if (used == leaf_is_used(heap, address))
        return;
    struct zone *entry = zone_entry(heap, zone);
    BOOKS_SET(entry->leaves, (uint16_t)(entry->leaves ^ leaf_bit(address)));
    zone_refresh(heap, zone);
}

uint64_t boundary_after(const struct heap *heap, uint64_t address)
{
    address = round_down(address, LARGE_GRANULE) + LARGE_GRANULE;
    if (address >= heap->brk)
        return heap->brk;
    uint64_t found = leaf_is_used(heap, address) ? scan_up(heap, address) : NOWHERE;
    if (found != NOWHERE)
        return found;

    uint64_t zone = address / ZONE_BYTES;
    uint64_t leaves = zone_entry(heap, zone)->leaves & -(leaf_bit(address) << 1);
    if (leaves == 0) {
        zone = summary_next(heap, zone + 1, SUMMARY_FLAGS, ZONE_HAS_BOUNDARY);
        leaves = zone == ZONE_NONE ? 0 : zone_entry(heap, zone)->leaves;
    }
    if (leaves != 0)
        found = scan_up(heap, zone * ZONE_BYTES + lowest_bit(leaves) * LEAF_BYTES);
    return MIN(found, heap->brk);
}

uint64_t boundary_of(const struct heap *heap, uint64_t address)
{
    uint64_t found = leaf_is_used(heap, address) ? scan_down(heap, address) : NOWHERE;
    if (found != NOWHERE)
        return found;

    uint64_t zone = address / ZONE_BYTES;
    uint64_t leaves = zone_entry(heap, zone)->leaves & (leaf_bit(address) - 1);
    if (leaves == 0 && zone > 0) {
        zone = summary_previous(heap, zone - 1, ZONE_HAS_BOUNDARY);
        leaves = zone == ZONE_NONE ? 0 : zone_entry(heap, zone)->leaves;
    }
    if (leaves != 0)
        found = scan_down(heap, zone * ZONE_BYTES + (highest_bit(leaves) + 1) * LEAF_BYTES - 1);
    return found == NOWHERE ? 0 : found; /* only damaged books have none */
}

struct span boundary_next_hole(const struct heap *heap, uint64_t leaf, uint64_t from)
{
    uint64_t mask = bits_from(from / LARGE_GRANULE);
    for (uint64_t at = round_down(from, WORD_SPAN); at < (leaf + 1) * LEAF_BYTES; at += WORD_SPAN) {
        const struct boundary_word *word = word_at(heap, at);
        uint64_t holes = word->low & ~word->high & mask;
        if (holes)
            return extent_from(heap, at + lowest_bit(holes) * LARGE_GRANULE);
        mask = UINT64_MAX;
    }
    return (struct span){0, 0};
}
