/* The parts of heap_check. Every invariant is local to a zone, a node of the tree or a district,
 * so the heap may change between slices. */
#pragma once

#include "daemon/heap/layout.h"

/* What a zone's tags add up to, for comparison with its entry. */
struct census {
    uint64_t tally[HEAP_TIERS];
    uint64_t used_pages[ZONE_PAGE_WORDS];
};

struct check {
    const struct heap *heap;
    char *fault;
    size_t fault_size;
};

/* Describes a fault, and returns false. */
bool check_fail(const struct check *check, uint64_t address, const char *what);

void census_add_pages(struct census *census, uint64_t zone, struct span span);

bool check_extents(const struct check *check, uint64_t zone, struct census *census);
bool check_region(const struct check *check, uint64_t zone, struct census *census);
