/* First touch costs more than all else, so pages that are sure to be used are faulted in bulk. */
#pragma once

#include "proto/layout.h"
#include "proto/wire.h"

/* For a lease of small blocks, each page of which is about to get cookies. */
void prefault_runs(const struct view *view, const struct wire_run *runs, size_t count);

/* For a range of a block that is about to be written whole. */
void prefault_range(const struct view *view, uint64_t offset, uint64_t size);

/* Zeroes a range without committing the pages that it does not have. */
void clear_range(const struct view *view, uint64_t offset, uint64_t size);
