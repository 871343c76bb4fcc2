#include "client/lib/cache.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/depot.h"
#include "client/lib/lease.h"
#include "client/lib/lent.h"

#define BIN_ENTRIES_MAX UINT64_C(512)
#define BIN_ENTRIES_MIN UINT64_C(2)
#define BIN_BYTES (8 * MIB)

bool entries_reserve(struct entries *entries, size_t count)
{
    if (entries->end + count <= entries->capacity)
        return true;
    size_t used = entries_count(entries);
    if (entries->first)
        memmove(entries->items, entries->items + entries->first, used * sizeof(uint64_t));
    entries->first = 0;
    entries->end = used;
    /* Half stays free, so that a queue is not moved down again at once. */
    if (2 * (used + count) <= entries->capacity)
        return true;
    size_t capacity = MAX(2 * (used + count), (size_t)16);
    uint64_t *items = realloc(entries->items, capacity * sizeof *items);
    if (items) {
        entries->items = items;
        entries->capacity = capacity;
    }
    return entries->end + count <= entries->capacity;
}

/* Registering takes milliseconds once a process has threads, so it is done at load. */
static bool is_fenced;

__attribute__((constructor)) static void register_early(void)
{
    int saved_errno = errno;
    is_fenced = register_for_fences();
    errno = saved_errno;
}

static void identify(struct cache *cache, struct attachment *attachment)
{
    uint32_t id = attachment->actor.id;
    bool has_holder = is_fenced && thread_index < THREAD_HOLDERS;
    cache->attachment = attachment;
    cache->view = attachment->actor.view;
    cache->held_fields = fields_of(shape_of(0, id), STATE_HELD, id);
    cache->free_fields =
        fields_of(shape_of(0, id), STATE_FREE, has_holder ? thread_index : FREE_CACHED);
    cache->held_seal = seal_fields(&cache->view, cache->held_fields);
    for (uint32_t index = 0; index <= SMALL_CLASSES; index++)
        cache->free_seals[index] = seal_fields(
            &cache->view, cache->free_fields + class_size_field((struct size_class){index, 0}));
    cache->claimant = has_holder
                          ? (struct claimant){&attachment->token->hazards[thread_index].block,
                                              &view_header(&cache->view)->gate}
                          : (struct claimant){&cache->no_hazard, &cache->no_gate};
    cache->counter = scramble(attachment->connection.key + thread_index);
}

struct cache *cache_create(sbh_arena *arena)
{
    if (arena && !arena->is_writable) {
        fail_read_only(arena);
        return NULL;
    }
    struct attachment *attachment = attachment_of(arena);
    if (!attachment || !arena)
        return NULL;
    if (!thread_enrol()) {
        fail(ENOMEM, "there is no room for another thread's caches");
        return NULL;
    }
    if (arena->caches[thread_index])
        return arena->caches[thread_index];
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        fail_for_memory();
        return NULL;
    }
    identify(cache, attachment);
    cache->aligned_bins[0] = cache->bins;
    pthread_mutex_lock(&attachment->lock);
    SLIST_INSERT_HEAD(&attachment->caches, cache, in_attachment);
    attachment->cache_count++;
    pthread_mutex_unlock(&attachment->lock);
    if (!(arena->flags & SBH_DEBUG) && !arena->is_annotated)
        arena->plain_caches[thread_index] = cache;
    return arena->caches[thread_index] = cache;
}

static void bins_destroy(struct bin *bins)
{
    for (size_t index = 0; index < CLASSES; index++) {
        struct shelf *shelf = bins[index].shelf;
        if (!shelf)
            continue;
        free(shelf->lent.items);
        free(shelf->stragglers.items);
        free(shelf);
        free(bins[index].base);
    }
}

void caches_destroy(struct attachment *attachment)
{
    for (struct cache *cache; (cache = SLIST_FIRST(&attachment->caches));) {
        SLIST_REMOVE_HEAD(&attachment->caches, in_attachment);
        bins_destroy(cache->bins);
        for (size_t alignment = 1; alignment < ALIGNMENTS; alignment++) {
            if (cache->aligned_bins[alignment])
                bins_destroy(cache->aligned_bins[alignment]);
            free(cache->aligned_bins[alignment]);
        }
        free(cache);
    }
    depots_destroy(attachment);
}

size_t bin_usual_size(struct size_class class)
{
    return MAX(MIN(BIN_BYTES / class_capacity(class.index), BIN_ENTRIES_MAX), BIN_ENTRIES_MIN);
}

static bool bin_resize(struct bin *bin, size_t entries)
{
    size_t used = (size_t)(bin->top - bin->base);
    uint64_t *base = realloc(bin->base, entries * sizeof *base);
    if (base)
        *bin = (struct bin){base + used, base, base + entries, bin->shelf};
    return base;
}

/* A block that goes through a depot costs two more claims, one of them a swap. */
void bin_fit(struct cache *cache, struct size_class class, struct bin *bin, size_t more)
{
    bool is_alone = cache->attachment->cache_count == 1;
    size_t wanted = (size_t)(bin->top - bin->base) + (is_alone ? more : 0);
    wanted = MAX(wanted, bin_usual_size(class));
    size_t size = (size_t)(bin->end - bin->base);
    if (wanted > size || wanted < size / 4)
        bin_resize(bin, wanted);
}

struct bin *cache_bin(struct cache *cache, struct size_class class)
{
    struct bin **bins = &cache->aligned_bins[class.alignment];
    if (!*bins && !(*bins = calloc(CLASSES, sizeof **bins)))
        return NULL;
    struct bin *bin = &(*bins)[class.index];
    if (likely(bin->shelf))
        return bin;
    size_t entries = bin_usual_size(class);
    struct shelf *shelf = malloc(sizeof *shelf);
    if (!shelf || !bin_resize(bin, entries)) {
        free(shelf);
        return NULL;
    }
    *shelf = (struct shelf){.harvest_at = entries};
    bin->shelf = shelf;
    return bin;
}

void make_common(const struct cache *cache, struct size_class class, const uint64_t *entries,
                 size_t count)
{
    uint64_t own = free_seal(cache, class.index);
    uint64_t common = seal_fields(&cache->view, common_free_fields(cache, class_size_field(class)));
    for (size_t i = 0; i < count; i++)
        if (entry_is_current(&cache->view, entries[i]))
            claim_freed_here(cache, entry_block(entries[i]), own, common);
}

void bin_make_room(struct cache *cache, struct size_class class, struct bin *bin)
{
    bin_fit(cache, class, bin, (size_t)(bin->end - bin->base));
    if (bin->top != bin->end)
        return;
    size_t half = (size_t)(bin->end - bin->base) / 2;
    make_common(cache, class, bin->base, half);
    depot_put(cache->attachment, class, bin->base, half);
    bin->top -= half;
    memmove(bin->base, bin->base + half, (size_t)(bin->top - bin->base) * sizeof(uint64_t));
}

void cache_push(struct cache *cache, struct size_class class, uint64_t entry)
{
    /* A block that cannot be listed is still free, and the sweep will find it. */
    struct bin *bin = cache_bin(cache, class);
    if (bin)
        bin_push(cache, class, bin, entry);
}

bool free_part(struct actor *actor, uint64_t block, uint64_t cookie)
{
    struct attachment *attachment = (struct attachment *)actor;
    const struct view *view = &actor->view;
    bool is_own = cookie_lessee(cookie) == actor->id;
    /* Once it is free, its header and its page can go at any moment. */
    struct size_class class;
    struct cache *cache = is_own && class_of_block(view, block, cookie, &class)
                              ? attachment->arena->caches[thread_index]
                              : NULL;
    uint64_t entry = entry_for(block, mark_load(view, block));
    uint64_t fields = cache ? cache->free_fields + class_size_field(class)
                            : free_fields(cookie, is_own ? FREE_CACHED : FREE_RETURNED);
    if (!word_swap(view, cookie_at(block), cookie, seal(view, cookie_at(block), fields)))
        return false;
    touch(attachment, block);
    if (cache)
        cache_push(cache, class, entry);
    return true;
}

struct allocation allocation_for(uint64_t size, uint64_t room, uint64_t alignment)
{
    if (size <= SMALL_MAX && alignment <= SMALL_GRANULE)
        return (struct allocation){.size = size, .class = {small_class(size), 0}};
    uint64_t capacity = large_capacity(MAX(size, room));
    uint32_t shift = (uint32_t)__builtin_ctzll(MAX(alignment, LARGE_GRANULE));
    return (struct allocation){.size = size,
                               .capacity = capacity,
                               .class = {large_class(capacity), shift - PLAIN_ALIGNMENT_SHIFT}};
}

static bool is_big_enough(const struct view *view, uint64_t block, const struct allocation *wanted)
{
    struct room room = room_load(view, block);
    return room.capacity >= wanted->size &&
           room.alignment_shift == wanted->class.alignment + PLAIN_ALIGNMENT_SHIFT;
}

static uint64_t claim_entry(struct cache *cache, uint64_t entry, const struct allocation *wanted)
{
    struct attachment *attachment = cache->attachment;
    const struct view *view = &attachment->actor.view;
    uint64_t block = entry_block(entry);
    uint64_t held = held_seal(cache, wanted->capacity ? SIZE_LARGE : wanted->size);
    if (!entry_is_current(view, entry) ||
        !(claim_freed_here(cache, block, free_seal(cache, wanted->class.index), held) ||
          claim_common(cache, block, class_size_field(wanted->class), held)))
        return 0;
    if (wanted->capacity) {
        /* The address may have been leased again since it was listed, with another size. */
        if (!is_big_enough(view, block, wanted)) {
            free_part(&attachment->actor, block, word_load(view, cookie_at(block)));
            return 0;
        }
        word_store(view, large_size_at(block), wanted->size);
    }
    touch(attachment, block);
    return block;
}

/* Huge blocks of one class differ in capacity. Those that are too small stay where they are. */
static bool stays(const struct view *view, uint64_t entry, const struct allocation *wanted)
{
    if (wanted->capacity <= HUGE_MIN || !entry_is_current(view, entry))
        return false;
    uint64_t capacity = room_load(view, entry_block(entry)).capacity;
    return capacity < wanted->size && large_class(capacity) == wanted->class.index;
}

static uint64_t claim_from_bin(struct cache *cache, struct bin *bin,
                               const struct allocation *wanted)
{
    for (uint64_t *place = bin->top; place > bin->base;) {
        uint64_t entry = *--place;
        if (stays(&cache->attachment->actor.view, entry, wanted))
            continue;
        *place = *--bin->top;
        uint64_t block = claim_entry(cache, entry, wanted);
        if (block)
            return block;
        place = MIN(place, bin->top);
    }
    return 0;
}

static uint64_t claim_from_class(struct cache *cache, struct size_class class,
                                 const struct allocation *wanted)
{
    struct bin *bin = cache_bin(cache, class);
    if (!bin)
        return 0;
    uint64_t block = claim_from_bin(cache, bin, wanted);
    if (!block && lent_harvest(cache, class, bin))
        block = claim_from_bin(cache, bin, wanted);
    while (!block && depot_take(cache->attachment, class, bin))
        block = claim_from_bin(cache, bin, wanted);
    if (!block && lent_search(cache, class, bin))
        block = claim_from_bin(cache, bin, wanted);
    return block;
}

uint64_t cache_allocate(struct cache *cache, struct allocation *allocation)
{
    struct size_class class = allocation->class;
    uint64_t block = claim_from_class(cache, class, allocation);
    if (!block && allocation->capacity > HUGE_MIN)
        block = claim_from_class(cache, (struct size_class){class.index + 1, class.alignment},
                                 allocation);
    return block || allocation->only_cached ? block : lease_and_claim(cache, allocation);
}
