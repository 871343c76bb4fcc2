#include "daemon/heap/fit.h"

#define GRANULES(bytes) ((uint32_t)((bytes) / LARGE_GRANULE))

/* In granules, an extent of a lane starts where start + lead has none of the mask's bits. */
static const uint32_t leads[FIT_LANES] = {
    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, [LANE_BEFORE_HUGE_PAGE] = GRANULES(PAGE_BYTES),
};

// clang-format off
static const uint32_t masks[FIT_LANES] = {
    0x0, 0x1, 0x3, 0x7, 0xf, 0x1f, 0x3f, 0x7f,
    0xff, 0x1ff, 0x3ff, 0x7ff, 0xfff, 0x1fff, 0x3fff, 0x7fff,
    [LANE_PAGE] = GRANULES(PAGE_BYTES) - 1,
    [LANE_REGION] = GRANULES(REGION_BYTES) - 1,
    [LANE_HUGE_PAGE] = GRANULES(ALIGNMENT_MAX) - 1,
    [LANE_BEFORE_HUGE_PAGE] = GRANULES(ALIGNMENT_MAX) - 1,
};
// clang-format on

static uint32_t granules_skipped(unsigned lane, uint64_t address)
{
    return -(GRANULES(address) + leads[lane]) & masks[lane];
}

uint64_t lane_align(unsigned lane, uint64_t address)
{
    return address + granules_skipped(lane, address) * LARGE_GRANULE;
}

struct fit fit_of_hole(struct span hole)
{
    /* Saturates at 256 GiB, which is more than a block can have. */
    uint32_t length = (uint32_t)MIN((hole.end - hole.start) / LARGE_GRANULE, UINT32_MAX);
    struct fit fit;
    for (unsigned lane = 0; lane < FIT_LANES; lane++) {
        uint32_t skipped = granules_skipped(lane, hole.start);
        fit.granules[lane] = length > skipped ? length - skipped : 0;
    }
    return fit;
}

bool fit_update(struct fit *stored, const struct fit *fit)
{
    bool changed = false;
    for (unsigned lane = 0; lane < FIT_LANES; lane += 2) {
        if (memcmp(&stored->granules[lane], &fit->granules[lane], sizeof(uint64_t)) == 0)
            continue;
        journal_save(&stored->granules[lane], sizeof(uint64_t));
        memcpy(&stored->granules[lane], &fit->granules[lane], sizeof(uint64_t));
        changed = true;
    }
    return changed;
}
