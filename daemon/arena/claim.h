/* Claims: what an attachment has in the books, found by key or through its lists. */
#pragma once

#include "daemon/arena/attachment.h"

struct claim *claim_find(const struct attachment *attachment, enum claim_kind kind, uint64_t what);

/* NULL if the root books are full, which the quotas rule out. */
struct claim *claim_add(struct attachment *attachment, enum claim_kind kind, uint64_t what,
                        const void *target);
void claim_remove(struct attachment *attachment, struct claim *claim);

struct claim *claim_first(const struct attachment *attachment, enum claim_kind kind);
struct claim *claim_next(const struct claim *claim);

struct claim_key claim_key(const struct claim *claim);

/* Its object or channel. */
static inline void *claim_target(const struct arena *arena, const struct claim *claim)
{
    return record_at(&arena->store.records, claim->target);
}
