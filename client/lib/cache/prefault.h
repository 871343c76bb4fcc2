/* First touch costs more than all else, so pages that are sure to be used are faulted in bulk. */
#pragma once

#include "proto/layout.h"
#include "proto/wire.h"

/* For a lease of blocks of at most a page, each page of which is about to get cookies. */
void prefault_runs(const struct view *view, const struct wire_run *runs, size_t count,
                   bool last_huge_page);

/* For a range of a block that is about to be written whole. */
void prefault_range(const struct view *view, uint64_t offset, uint64_t size);

/* The last huge block that a thread got fresh from the OS. Starts zeroed. */
struct fill_history {
    uint64_t block, size;
    uint16_t mark;
};

/* Prefaults a fresh huge block if the thread filled its last one, and that was not much smaller.
 * So a program that leaves its blocks sparse pays for no page that it does not touch. */
void prefault_if_likely_filled(const struct view *view, struct fill_history *history,
                               uint64_t block, uint64_t size);

/* Zeroes a range without committing the pages that it does not have. */
void clear_range(const struct view *view, uint64_t offset, uint64_t size);
