#include "client/lib/debug.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/annotate.h"
#include "client/lib/misuse.h"
#include "client/lib/site.h"
#include "proto/leaks.h"

#define QUARANTINE_BLOCKS 1024
#define QUARANTINE_BYTES (16 * MIB)

/* Freed debug blocks wait here before they are used again, so that a late write shows. Their
 * cookies say free and wrapped, which no cache claims but the sweep may take. */
struct quarantine {
    struct quarantined {
        uint64_t entry, cookie, size;
    } blocks[QUARANTINE_BLOCKS];
    size_t first, count;
    uint64_t bytes;
};

void debug_label(struct wrapper *wrapper, const void *caller)
{
    static _Atomic uint64_t last_serial;
    static _Atomic uint64_t break_at; /* UINT64_MAX: nowhere */
    if (!break_at) {
        const char *text = secure_getenv("SBH_BREAK_ALLOC");
        uint64_t serial = text ? strtoull(text + (*text == '#'), NULL, 10) : 0;
        break_at = serial ? serial : UINT64_MAX;
    }
    wrapper->serial = ++last_serial;
    site_describe(caller, wrapper->site);
    if (wrapper->serial == break_at) {
        report_line("allocation #%" PRIu64 " is at %s; trapping, as SBH_BREAK_ALLOC asks",
                    wrapper->serial, printable(wrapper->site).text);
        (void)raise(SIGTRAP);
    }
}

void *debug_allocate(struct cache *cache, const struct wish *wish)
{
    sbh_arena *arena = cache->attachment->arena;
    const struct view *view = &arena->view;
    uint64_t alignment =
        MAX(wish->alignment, wish->size > SMALL_MAX ? LARGE_GRANULE : SMALL_GRANULE);
    uint64_t lead = round_up(sizeof(struct wrapper) + LEAD_BEFORE, alignment);
    uint64_t outer = lead + wish->size + GUARD_BYTES;
    struct allocation allocation = allocation_for(outer, 0, alignment);
    uint64_t block = cache_allocate(cache, &allocation);
    if (!block)
        return NULL;
    annotate_clear(arena, block, outer);

    struct wrapper *wrapper = view_at(view, block);
    wrapper->kind = WRAPPER_DEBUG;
    wrapper->lead = (uint32_t)lead;
    wrapper->size = wish->size;
    debug_label(wrapper, wish->caller);
    uint64_t lead_at = block + lead - LEAD_BEFORE;
    word_store(view, lead_at, seal(view, lead_at, lead));
    char *bytes = view_at(view, block + lead);
    memset(bytes - GUARD_BYTES, FILL_GUARD, GUARD_BYTES);
    memset(bytes, wish->zeroed ? 0 : FILL_NEW, wish->size);
    memset(bytes + wish->size, FILL_GUARD, GUARD_BYTES);
    set_wrapped(view, block);
    touch(cache->attachment, block);

    struct block_info info;
    if (arena->is_annotated && block_read(view, block, &info))
        annotate_gain(arena, block, &info, wish->zeroed ? GAIN_WRITTEN : GAIN_NEW);
    return bytes;
}

static int report_damage(sbh_arena *arena, const char *call, enum damage damage, uint64_t block,
                         const struct block_info *info)
{
    return misuse(arena, "%s%s%s at %p in arena '%s': %s", call, *call ? ": " : "",
                  damage_name(damage), view_at(&arena->view, block + info->lead), arena->name,
                  describe_debug_block(&arena->view, block, info->size).text);
}

int debug_check(sbh_arena *arena, uint64_t block, const struct block_info *info, const char *call)
{
    enum damage damage = debug_block_damage(&arena->view, block, info, 0);
    return damage ? report_damage(arena, call, damage, block, info) : 0;
}

static void release(struct attachment *attachment, struct quarantined freed)
{
    const struct view *view = &attachment->actor.view;
    uint64_t block = entry_block(freed.entry);
    struct hold hold = {.block = block, .at = cookie_at(block), .word = freed.cookie};
    struct block_info info;
    /* Holding it keeps the sweep from taking it while we look. */
    if (!entry_is_current(view, freed.entry) || !hold_acquire(view, &hold, attachment->actor.id))
        return;
    if (block_read_shaped(view, block, hold.word, &info) &&
        debug_block_damage(view, block, &info, UINT64_MAX)) {
        /* It stays as it is, for `sbhctl check` to find too. */
        word_store(view, hold.at, freed.cookie);
        touch(attachment, block);
        int saved_errno = errno;
        report_damage(attachment->arena, "", DAMAGE_WRITE_AFTER_FREE, block, &info);
        errno = saved_errno;
        return;
    }
    free_part(&attachment->actor, block, hold.word);
}

/* Releases the oldest until no more than `blocks` are left, nor too many bytes but the newest. */
static void shorten_quarantine(struct attachment *attachment, size_t blocks)
{
    for (;;) {
        pthread_mutex_lock(&attachment->lock);
        struct quarantine *quarantine = attachment->quarantine;
        bool is_over =
            quarantine && (quarantine->count > blocks ||
                           (quarantine->count > 1 && quarantine->bytes > QUARANTINE_BYTES));
        struct quarantined oldest = {0};
        if (is_over) {
            oldest = quarantine->blocks[quarantine->first++ % QUARANTINE_BLOCKS];
            quarantine->count--;
            quarantine->bytes -= oldest.size;
        }
        pthread_mutex_unlock(&attachment->lock);
        if (!is_over)
            return;
        release(attachment, oldest);
    }
}

static bool enter_quarantine(struct attachment *attachment, struct quarantined freed)
{
    pthread_mutex_lock(&attachment->lock);
    if (!attachment->quarantine)
        attachment->quarantine = calloc(1, sizeof *attachment->quarantine);
    struct quarantine *quarantine = attachment->quarantine;
    bool has_room = quarantine && quarantine->count < QUARANTINE_BLOCKS;
    if (has_room) {
        quarantine->blocks[(quarantine->first + quarantine->count++) % QUARANTINE_BLOCKS] = freed;
        quarantine->bytes += freed.size;
    }
    pthread_mutex_unlock(&attachment->lock);
    return has_room;
}

UNSANITIZED bool debug_free(struct attachment *attachment, const struct hold *sole)
{
    const struct view *view = &attachment->actor.view;
    struct block_info info;
    if (!block_read_shaped(view, sole->block, sole->word, &info) || info.kind != WRAPPER_DEBUG)
        return false;
    memset(view_at(view, sole->block + info.lead), FILL_FREED, info.size);
    atomic_thread_fence(
        memory_order_release); /* the daemon checks the fill once it sees the kind */
    ((volatile struct wrapper *)view_at(view, sole->block))->kind = WRAPPER_FREED;
    if (attachment->arena->is_annotated)
        annotate_free(attachment->arena, sole);

    struct quarantined freed = {
        entry_for(sole->block, mark_load(view, sole->block)),
        seal(view, sole->at, fields_of(sole->word, STATE_FREE, FREE_CACHED)), info.size};
    word_store(view, sole->at, freed.cookie);
    touch(attachment, sole->block);
    if (!enter_quarantine(attachment, freed))
        release(attachment, freed);
    shorten_quarantine(attachment, QUARANTINE_BLOCKS - 1);
    return true;
}

struct leak_walk {
    sbh_arena *arena;
    struct leak_tally tally;
    uint64_t blocks, bytes;
};

static int tally_leak(const void *record, void *context)
{
    const struct wire_block *block = record;
    struct leak_walk *walk = context;
    if (block->use != WIRE_USE_HELD || block->holder != walk->arena->attachment->actor.id)
        return 0;
    if (block->damage)
        report_line("arena '%s': %s of block #%" PRIu64 ", allocated at %s", walk->arena->name,
                    damage_name(block->damage), block->serial,
                    printable(wire_block_site(block)).text);
    walk->blocks++;
    walk->bytes += block->size;
    leak_tally_add(&walk->tally, &(struct leak){.site = wire_block_site(block),
                                                .blocks = 1,
                                                .bytes = block->size,
                                                .first_serial = block->serial});
    return 0;
}

void debug_report(sbh_arena *arena)
{
    struct attachment *attachment = arena->attachment;
    if (!attachment || !arena->is_writable || is_destroyed(attachment))
        return;
    LIBRARY_SCOPE(arena);
    shorten_quarantine(attachment, 0);
    if (!(arena->flags & SBH_DEBUG))
        return;
    struct leak_walk walk = {.arena = arena};
    list_records(attachment_call, attachment,
                 (struct wire_message){.op = WIRE_LIST_BLOCKS, .flags = WIRE_OWN_HOLDS}, tally_leak,
                 &walk);
    if (walk.blocks)
        report_line("arena '%s': leaked %" PRIu64 " block%s, %s:", arena->name, walk.blocks,
                    walk.blocks == 1 ? "" : "s", format_size(walk.bytes).text);
    leak_tally_sort(&walk.tally);
    for (size_t i = 0; i < walk.tally.count; i++)
        report_line("  %s", leak_describe(walk.tally.leaks[i]).text);
    leak_tally_release(&walk.tally);
}
