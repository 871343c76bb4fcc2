/* The boundary tags of extents: two bits per granule say what starts there, if anything.
 *
 * Extents tile [0, brk), so each ends where the next starts. No two holes touch, and the last
 * extent is never a hole. */
#pragma once

#include "daemon/heap/layout.h"

enum extent_kind {
    EXTENT_NONE,
    EXTENT_HOLE,
    EXTENT_BLOCK,    /* a large block's header and payload */
    EXTENT_RESERVED, /* a region, or the rest of a huge block's first or last page */
};

/* What starts at a multiple of LARGE_GRANULE. */
enum extent_kind boundary_kind(const struct heap *heap, uint64_t address);
void boundary_set(struct heap *heap, uint64_t address, enum extent_kind kind);

/* The first boundary after `address`, or brk. */
uint64_t boundary_after(const struct heap *heap, uint64_t address);

/* The start of the extent that contains an address below brk. */
uint64_t boundary_of(const struct heap *heap, uint64_t address);

/* The first hole that starts in [from, the end of `leaf`), or an empty span. */
struct span boundary_next_hole(const struct heap *heap, uint64_t leaf, uint64_t from);

static inline struct span extent_from(const struct heap *heap, uint64_t start)
{
    return (struct span){start, boundary_after(heap, start)};
}
