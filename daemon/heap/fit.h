/* How much of a hole is usable under each way of aligning an extent, a lane.
 *
 * The index keeps the best figure of every lane, so a search goes straight to the first hole that
 * fits, however many before it are long enough but misaligned. */
#pragma once

#include "daemon/heap/layout.h"

/* Lanes 0 to 15 align the payload after a header, to LARGE_GRANULE << lane. */
enum {
    LANE_PAGE = 16,
    LANE_REGION,
    LANE_HUGE_PAGE,
    LANE_BEFORE_HUGE_PAGE, /* starts a page short of a multiple of ALIGNMENT_MAX */
};

static inline unsigned lane_for_payload(uint64_t alignment)
{
    return (unsigned)lowest_bit(alignment / LARGE_GRANULE);
}

/* The lowest address from `address` on at which a lane lets an extent start. */
uint64_t lane_align(unsigned lane, uint64_t address);

struct fit fit_of_hole(struct span hole);

static inline void fit_join(struct fit *restrict fit, const struct fit *restrict other)
{
    if (other->granules[0] == 0) /* no hole at all */
        return;
    for (unsigned lane = 0; lane < FIT_LANES; lane++)
        fit->granules[lane] = MAX(fit->granules[lane], other->granules[lane]);
}

static inline bool fit_equal(const struct fit *a, const struct fit *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Stores a fit in the books. Returns whether it changed. */
bool fit_update(struct fit *stored, const struct fit *fit);
