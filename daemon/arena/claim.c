#include "daemon/arena/claim.h"

static struct claim *claim_at(uint64_t offset)
{
    return record_at(claims.records, offset);
}

static uint64_t *list_of(const struct attachment *attachment, uint32_t kind)
{
    return &attachment->books->claims[kind - CLAIM_PIN];
}

struct claim *claim_find(const struct attachment *attachment, enum claim_kind kind, uint64_t what)
{
    struct claim_key key = {kind, attachment->index, what};
    return table_find(&claims, &key, sizeof key);
}

struct claim *claim_add(struct attachment *attachment, enum claim_kind kind, uint64_t what,
                        const void *target)
{
    struct claim_key key = {kind, attachment->index, what};
    struct claim *claim = table_insert(&claims, sizeof *claim, &key, sizeof key, UINT64_MAX / 2);
    if (!claim)
        return NULL;
    uint64_t offset = record_offset(claims.records, claim);
    claim->target = record_offset(&attachment->arena->store.records, target);
    claim->next = *list_of(attachment, kind);
    if (claim->next)
        BOOKS_SET(claim_at(claim->next)->previous, offset);
    BOOKS_SET(*list_of(attachment, kind), offset);
    return claim;
}

void claim_remove(struct attachment *attachment, struct claim *claim)
{
    if (claim->next)
        BOOKS_SET(claim_at(claim->next)->previous, claim->previous);
    if (claim->previous)
        BOOKS_SET(claim_at(claim->previous)->next, claim->next);
    else
        BOOKS_SET(*list_of(attachment, claim_key(claim).kind), claim->next);
    table_remove(&claims, &claim->entry);
}

struct claim *claim_first(const struct attachment *attachment, enum claim_kind kind)
{
    return claim_at(*list_of(attachment, kind));
}

struct claim *claim_next(const struct claim *claim)
{
    return claim_at(claim->next);
}

struct claim_key claim_key(const struct claim *claim)
{
    struct claim_key key;
    memcpy(&key, entry_key(&claim->entry), sizeof key);
    return key;
}
