/* An entry lists a block that may be free. It carries its window's mark, whose generation says
 * whether the page is still there to look at. */
#pragma once

#include "proto/mark.h"

#define ENTRY_MARK_BITS 16

ALWAYS_INLINE uint64_t entry_for(uint64_t block, uint16_t mark)
{
    return block << ENTRY_MARK_BITS | mark_with_heat(mark, HEAT_HOT);
}

ALWAYS_INLINE uint64_t entry_block(uint64_t entry)
{
    return entry >> ENTRY_MARK_BITS;
}

/* Its page is still there, and its window needs no marking. */
ALWAYS_INLINE bool entry_is_hot(const struct view *view, uint64_t entry)
{
    return mark_load(view, entry_block(entry)) == (uint16_t)entry;
}

static inline bool entry_is_current(const struct view *view, uint64_t entry)
{
    return entry == entry_for(entry_block(entry), mark_load(view, entry_block(entry)));
}

/* A queue or a stack of entries, which grows. */
struct entries {
    uint64_t *items;
    size_t first, end, capacity;
};

static inline size_t entries_count(const struct entries *entries)
{
    return entries->end - entries->first;
}

/* Makes room for `count` more at the end. */
bool entries_reserve(struct entries *entries, size_t count);
