/* The malloc family. The fast paths are a pop and a swap, and a store and a push. */
#include "client/lib/allocate.h"

#include <inttypes.h>
#include <string.h>

#include "client/lib/debug.h"
#include "client/lib/holding.h"
#include "client/lib/prefault.h"

int fail_too_large(const sbh_arena *arena, uint64_t size)
{
    return fail(ENOMEM, "%" PRIu64 " bytes is more than the limit of arena '%s' can ever be", size,
                arena->name);
}

void *allocate(sbh_arena *arena, struct wish wish)
{
    struct cache *cache = cache_of(arena);
    if (!cache)
        return NULL;
    if (wish.size > ARENA_LIMIT_MAX)
        return fail_too_large(arena, wish.size), NULL;
    LIBRARY_SCOPE(arena);
    if (arena->flags & SBH_DEBUG)
        return debug_allocate(cache, &wish);
    struct allocation allocation = allocation_for(wish.size, wish.room, wish.alignment);
    allocation.only_cached = wish.only_cached;
    uint64_t block = cache_allocate(cache, &allocation);
    if (!block)
        return NULL;
    if (unlikely(arena->is_annotated)) {
        struct block_info info = {.shape = word_load(&arena->view, cookie_at(block)), wish.size};
        annotate_gain(arena, block, &info, wish.zeroed ? GAIN_WRITTEN : GAIN_NEW);
    }
    if (wish.zeroed && !allocation.is_zeroed)
        clear_range(&arena->view, block, wish.size);
    return view_at(&arena->view, block);
}

__attribute__((noinline)) static void *allocate_slowly(sbh_arena *arena, size_t size,
                                                       size_t alignment, const void *caller)
{
    return allocate(arena, (struct wish){.size = size, .alignment = alignment, .caller = caller});
}

ALWAYS_INLINE struct cache *plain_cache(sbh_arena *arena)
{
    return likely(arena) ? arena->plain_caches[thread_index] : NULL;
}

/* Claims the block on top of a bin, if nothing else needs doing. Otherwise 0. */
ALWAYS_INLINE uint64_t pop(const sbh_arena *arena, struct bin *bin, uint64_t free_size_field,
                           uint64_t size_field)
{
    uint64_t *top = bin->top;
    if (unlikely(top == bin->base || !entry_is_hot(&arena->view, top[-1])))
        return 0;
    uint64_t block = entry_block(top[-1]);
    bin->top = top - 1;
    /* The window needs no look afterwards: had it turned cold, the block would be revoked. */
    return likely(claim(arena, block, free_size_field, size_field)) ? block : 0;
}

ALWAYS_INLINE uint64_t pop_small(const sbh_arena *arena, struct cache *cache, size_t size)
{
    uint32_t index = small_class(size);
    return pop(arena, &cache->bins[index], small_class_capacity(index), size);
}

__attribute__((noinline)) static void *allocate_large(sbh_arena *arena, size_t size,
                                                      struct cache *cache, const void *caller)
{
    const struct view *view = &arena->view;
    uint64_t block =
        likely(size <= ARENA_LIMIT_MAX)
            ? pop(arena, &cache->bins[large_class(large_capacity(size))], SIZE_LARGE, SIZE_LARGE)
            : 0;
    if (likely(block && room_load(view, block).capacity >= size)) {
        word_store(view, large_size_at(block), size);
        touch(cache->attachment, block);
        return view_at(view, block);
    }
    if (block)
        free_part(&cache->attachment->actor, block, word_load(view, cookie_at(block)));
    return allocate_slowly(arena, size, LARGE_GRANULE, caller);
}

void *sbh_malloc(sbh_arena *arena, size_t size)
{
    struct cache *cache = plain_cache(arena);
    if (likely(cache)) {
        if (unlikely(size > SMALL_MAX))
            return allocate_large(arena, size, cache, NULL);
        uint64_t block = pop_small(arena, cache, size);
        if (likely(block))
            return view_at(&arena->view, block);
    }
    return allocate_slowly(arena, size, 0, CALLER);
}

void *sbh_calloc(sbh_arena *arena, size_t count, size_t size)
{
    size_t total;
    if (unlikely(__builtin_mul_overflow(count, size, &total)))
        return FAIL_NULL(ENOMEM, "the size of %zu elements of %zu bytes overflows", count, size);
    struct cache *cache = plain_cache(arena);
    uint64_t block = cache && total <= SMALL_MAX ? pop_small(arena, cache, total) : 0;
    if (!block)
        return allocate(arena, (struct wish){.size = total, .zeroed = true, .caller = CALLER});
    /* Hiding the bound keeps the compiler from inlining a slow string instruction. */
    __asm__("" : "+r"(total));
    return memset(view_at(&arena->view, block), 0, total);
}

void *sbh_aligned_alloc(sbh_arena *arena, size_t alignment, size_t size)
{
    if (unlikely(check_alignment(alignment) < 0))
        return NULL;
    struct cache *cache = plain_cache(arena);
    if (cache && alignment <= LARGE_GRANULE)
        return alignment <= SMALL_GRANULE ? sbh_malloc(arena, size)
                                          : allocate_large(arena, size, cache, NULL);
    return allocate_slowly(arena, size, alignment, CALLER);
}

__attribute__((noinline, cold)) static int heat_after_free(sbh_arena *arena, uint64_t block)
{
    return heat_window(arena->attachment, block) ? 0 : fail_destroyed(arena);
}

/* Nobody else may change the cookie of a block that is held alone, so a store frees it. */
ALWAYS_INLINE int store_free(sbh_arena *arena, uint64_t block, uint64_t fields)
{
    const struct view *view = &arena->view;
    word_store(view, cookie_at(block), seal(view, cookie_at(block), fields));
    return likely(mark_is_hot(view, block)) ? 0 : heat_after_free(arena, block);
}

ALWAYS_INLINE int push(sbh_arena *arena, struct bin *bin, uint64_t block, uint64_t size_field)
{
    *bin->top++ = entry_for(block, mark_load(&arena->view, block));
    return store_free(arena, block, arena->free_fields + size_field);
}

/* A plain block that is held alone, but is large, or another's, or has no room in its bin. */
__attribute__((noinline)) static int free_other(sbh_arena *arena, const void *pointer,
                                                struct cache *cache, uint64_t cookie)
{
    const struct view *view = &arena->view;
    uint64_t block = offset_in(arena, pointer);
    uint32_t id = cookie_holder(arena->held_fields);
    struct size_class class;
    if (cookie != seal(view, cookie_at(block), fields_of(cookie & ~WRAPPED, STATE_HELD, id)) ||
        !class_of_block(view, block, cookie, &class))
        return free_pointer(arena, pointer, "sbh_free");
    if (cookie_lessee(cookie) != id)
        return store_free(arena, block, free_fields(cookie, FREE_RETURNED));
    struct bin *bin = &cache->bins[class.index];
    if (likely(!class.alignment && bin->top != bin->end))
        return push(arena, bin, block, class_size_field(class));
    cache_push(cache, class, entry_for(block, mark_load(view, block)));
    return store_free(arena, block, free_fields(cookie, FREE_CACHED));
}

int sbh_free(sbh_arena *arena, const void *block)
{
    struct cache *cache = plain_cache(arena);
    if (unlikely(!cache || !view_may_hold(&arena->view, offset_in(arena, block))))
        return free_pointer(arena, block, "sbh_free");
    uint64_t offset = offset_in(arena, block);
    uint64_t cookie = word_load(&arena->view, cookie_at(offset));
    uint64_t size = cookie_size(cookie);
    uint32_t index = small_class(size);
    struct bin *bin = &cache->bins[index];
    if (unlikely(cookie != seal(&arena->view, cookie_at(offset), arena->held_fields + size) ||
                 size > SMALL_MAX || bin->top == bin->end))
        return free_other(arena, block, cache, cookie);
    return push(arena, bin, offset, small_class_capacity(index));
}

ssize_t sbh_size(sbh_arena *arena, const void *block)
{
    if (!arena)
        return fail_no_arena();
    struct attachment *attachment = arena->attachment;
    if (attachment && is_destroyed(attachment))
        return fail_destroyed(arena);
    LIBRARY_SCOPE(arena);
    struct block_info info;
    if (!block_of_pointer(arena, block, &info))
        return fail_with(EINVAL, "sbh_size: the pointer is not the start of a live block");
    return (ssize_t)info.size;
}
