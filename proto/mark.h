/* Marks tell the sweep where to look. Each 32 KiB window has one: a heat and a generation.
 *
 * Whoever changes a block's state heats its window afterwards. The daemon cools each window one
 * step a tick, and sweeps it as it turns cold; a whole tick lies between the last moment that a
 * client can see it hot and that sweep, so no fence is needed. The generation rises before pages
 * of the window go back to the OS, which tells caches not to touch their old addresses there. */
#pragma once

#include "proto/layout.h"

enum heat { HEAT_COLD, HEAT_WARM, HEAT_HOT };

#define MARK_GENERATION 0x100U

ALWAYS_INLINE _Atomic uint16_t *mark_of_window(const struct view *view, uint64_t window)
{
    return (_Atomic uint16_t *)(view->base + PAGE_BYTES) + window;
}

ALWAYS_INLINE uint16_t mark_load(const struct view *view, uint64_t offset)
{
    return atomic_load_explicit(mark_of_window(view, offset >> WINDOW_SHIFT), memory_order_relaxed);
}

ALWAYS_INLINE unsigned mark_heat(uint16_t mark)
{
    return mark % MARK_GENERATION;
}

ALWAYS_INLINE uint16_t mark_with_heat(uint16_t mark, enum heat heat)
{
    return (uint16_t)((mark & ~(MARK_GENERATION - 1)) | heat);
}

/* For use after a change: the compiler may not move the load before it. */
ALWAYS_INLINE bool mark_is_hot(const struct view *view, uint64_t offset)
{
    atomic_signal_fence(memory_order_seq_cst);
    return mark_heat(mark_load(view, offset)) == HEAT_HOT;
}

/* Sequentially consistent, as is the caller's look at the doorbell that follows. Its counterpart
 * is the daemon arming the doorbell and then looking at the marks once more. */
static inline void mark_make_hot(const struct view *view, uint64_t offset)
{
    _Atomic uint16_t *mark = mark_of_window(view, offset >> WINDOW_SHIFT);
    uint16_t old = atomic_load(mark);
    fault_point();
    /* A second failure means a scribbler, whom the daemon must not spin on. */
    for (int tries = 0; tries < 4; tries++)
        if (atomic_compare_exchange_strong(mark, &old, mark_with_heat(old, HEAT_HOT)))
            break;
    fault_point();
}
