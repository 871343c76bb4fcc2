#include "daemon/arena/listing.h"

#include "daemon/arena/channel.h"
#include "daemon/arena/claim.h"
#include "daemon/arena/inspect.h"
#include "daemon/arena/lease.h"
#include "daemon/arena/object.h"

/* Bounds on the work for one page, whether or not it fills. */
#define CLAIMS_A_PAGE 4096
#define PAGES_A_PAGE 16384
#define BLOCKS_A_PAGE 1024
#define HOLD_RECORDS_MAX 256 /* for one block; the last stands for all the rest */

void *page_add(struct page *page, size_t text_at, const char *text)
{
    size_t text_size = text ? strlen(text) + 1 : 0;
    uint32_t size = (uint32_t)round_up(text_at + text_size, 8);
    char *record = memset(page->bytes + page->size, 0, size);
    memcpy(record, &size, sizeof size);
    if (text)
        memcpy(record + text_at, text, text_size);
    page->size += size;
    return record;
}

void list_arena(struct page *page, const struct arena *arena)
{
    const struct arena_books *books = arena->books;
    struct heap_usage usage = heap_usage(arena->heap);
    struct wire_arena *record = page_add(page, sizeof *record, NULL);
    record->arena = arena->name;
    record->group = books->settings.group;
    record->mode = books->settings.mode;
    record->lifetime = books->settings.lifetime;
    record->limit_bytes = books->settings.limit;
    record->client_limit_bytes = books->settings.client_limit;
    record->clients = arena_client_count(arena);
    record->channels = books->tables[TABLE_CHANNELS].count;
    record->names = books->tables[TABLE_NAMES].count;
    record->live_blocks = arena->census.totals.live_blocks;
    record->live_bytes = arena->census.totals.live_bytes;
    record->cached_bytes = arena->census.totals.cached_bytes;
    record->damaged_blocks = arena->census.totals.damaged_blocks;
    record->books_bytes = arena_books_bytes(arena);
    record->committed_bytes = usage.committed + record->books_bytes;
    record->peak_bytes = MAX(books->peak, record->committed_bytes);
    memcpy(record->tier_blocks, usage.blocks, sizeof usage.blocks);
    memcpy(record->tier_capacity, usage.capacity, sizeof usage.capacity);
    record->misuses = books->misuses;
    const struct attachment *attachment;
    LIST_FOREACH(attachment, &arena->attachments, in_arena)
    record->misuses += attachment_lives(attachment) ? attachment->token->misuses : 0;
}

void list_classes(struct page *page, struct arena *arena)
{
    struct wire_class record;
    _Static_assert(CENSUS_CLASSES * sizeof record <= WIRE_TAIL_MAX, "they fit in one page");
    for (uint32_t class = 0; class < CENSUS_CLASSES; class ++)
        if (census_class(&arena->census, class, &record))
            memcpy(page_add(page, sizeof record, NULL), &record, sizeof record);
    page->cursor = 0;
}

void list_clients(struct page *page, struct arena *arena)
{
    for (; page->cursor < root->attachment_end; page->cursor++) {
        const struct attachment *attachment = &attachments[page->cursor];
        const struct attachment_books *books = attachment->books;
        if (!books || attachment->arena != arena || !attachment_lives(attachment))
            continue;
        if (!page_has_room(page))
            return;
        struct wire_client *record =
            page_add(page, offsetof(struct wire_client, command), books->command);
        record->id = books->id;
        record->pid = books->pid;
        record->uid = books->uid;
        record->flags = books->flags;
        record->gone = books->process_gone;
        record->leased_bytes = arena->books->ids[books->id].leased;
        record->misuses = attachment->token->misuses;
    }
    page->cursor = 0;
}

/* The next entry for a page, or NULL with the page's cursor as it should be returned. */
static void *next_entry(struct page *page, const struct table *table)
{
    if (!page_has_room(page))
        return NULL;
    void *entry = table_next(table, &page->cursor);
    if (!entry)
        page->cursor = 0;
    return entry;
}

void list_names(struct page *page, struct arena *arena)
{
    for (const struct name *name; (name = next_entry(page, &arena->tables[TABLE_NAMES]));) {
        const struct object *object = record_at(&arena->store.records, name->object);
        struct wire_name *record =
            page_add(page, offsetof(struct wire_name, name), entry_key(&name->entry));
        record->pins = object->pins;
        record->offset = object->block;
        record->size = object_size(arena, object);
    }
}

void list_pins(struct page *page, struct arena *arena)
{
    const struct claim *claim;
    for (int seen = 0; seen < CLAIMS_A_PAGE && (claim = next_entry(page, &claims)); seen++) {
        struct claim_key key = claim_key(claim);
        const struct attachment *attachment = &attachments[key.attachment];
        if (key.kind != CLAIM_PIN || attachment->arena != arena)
            continue;
        const struct object *object = claim_target(arena, claim);
        struct wire_pin *record = page_add(page, sizeof *record, NULL);
        record->holder = attachment->books->id;
        record->count = claim->count;
        record->names = object->names;
        record->offset = object->block;
        record->size = object_size(arena, object);
    }
}

void list_channels(struct page *page, struct arena *arena)
{
    for (const struct channel *channel;
         (channel = next_entry(page, &arena->tables[TABLE_CHANNELS]));) {
        struct ring ring;
        channel_ring(arena, channel, &ring);
        struct wire_channel *record =
            page_add(page, offsetof(struct wire_channel, name), entry_key(&channel->entry));
        record->flags = channel->flags;
        record->capacity = channel->capacity;
        record->queued = (uint32_t)ring_queued(&ring);
        record->senders = channel->ends[RING_SENDERS].open;
        record->receivers = channel->ends[RING_RECEIVERS].open;
        record->sent = ring_sent(&ring);
        record->dropped = atomic_load(&ring.memory->dropped);
    }
}

void list_pages(struct page *page, struct arena *arena)
{
    uint64_t top = heap_usage(arena->heap).top;
    uint64_t offset = MAX(round_down(page->cursor, PAGE_BYTES), arena_view(arena)->start);
    struct wire_pages *run = NULL;
    for (int seen = 0; offset < top && seen < PAGES_A_PAGE && page_has_room(page); seen++) {
        bool committed;
        uint16_t use = (uint16_t)heap_page_use(arena->heap, offset, &committed);
        if (!run || run->use != use || run->committed != committed) {
            run = page_add(page, sizeof *run, NULL);
            *run = (struct wire_pages){sizeof *run, use, committed, offset, 0};
        }
        run->count++;
        offset += PAGE_BYTES;
    }
    page->cursor = offset < top ? offset : 0;
}

/* ---- Blocks ---- */

struct block_listing {
    struct page *page;
    struct arena *arena;
    uint32_t only_holder;
    const struct heap_block *block;
    struct inspection seen;
    struct wire_block *records[HOLD_RECORDS_MAX];
    size_t record_count;
};

static void add_block_record(struct block_listing *listing, enum wire_use use, uint32_t holder)
{
    bool is_wanted = !listing->only_holder || listing->seen.damage ||
                     (use == WIRE_USE_HELD && holder == listing->only_holder);
    if (!is_wanted)
        return;
    for (size_t i = listing->record_count; i-- > 0;) {
        struct wire_block *record = listing->records[i];
        if (listing->record_count == HOLD_RECORDS_MAX ||
            (record->use == use && record->holder == holder)) {
            record->holds++;
            return;
        }
    }
    const struct block_info *info = &listing->seen.info;
    char site[SITE_MAX];
    uint64_t serial =
        info->kind ? block_site(arena_view(listing->arena), listing->block->offset, site) : 0;
    struct wire_block *record =
        page_add(listing->page, offsetof(struct wire_block, site), serial ? site : NULL);
    record->holder = (uint16_t)holder;
    record->use = (uint8_t)use;
    record->tier = (uint8_t)listing->block->tier;
    record->offset = listing->block->offset;
    record->capacity = listing->block->capacity;
    record->size = info->size;
    record->serial = serial;
    record->lead = info->lead;
    record->holds = 1;
    record->damage = (uint8_t)listing->seen.damage;
    listing->records[listing->record_count++] = record;
}

static void add_hold(struct hold *hold, void *context)
{
    struct block_listing *listing = context;
    uint32_t holder = cookie_holder(hold->word);
    if (hold->root && !hold_is_plausible(listing->arena, hold)) {
        /* Unless the table was freed while we read it. */
        if (word_load(arena_view(listing->arena), cookie_at(hold->block)) != listing->seen.cookie)
            return;
        listing->seen.damage = DAMAGE_HOLD_TABLE;
        add_block_record(listing, WIRE_USE_DAMAGED, HOLDER_NONE);
    } else if (cookie_state(hold->word) != STATE_HELD) {
        bool given = cookie_state(hold->word) == STATE_GIVEN;
        add_block_record(listing, given ? WIRE_USE_HANDLE : WIRE_USE_QUEUED,
                         given ? holder : HOLDER_NONE);
    } else if (holder == HOLDER_DAEMON) {
        const struct object *object = object_find(listing->arena, hold->block);
        add_block_record(listing, object && object->names ? WIRE_USE_NAMED : WIRE_USE_PINNED,
                         HOLDER_NONE);
    } else if (holder == HOLDER_ARENA) {
        add_block_record(listing, WIRE_USE_DISOWNED, HOLDER_NONE);
    } else {
        add_block_record(listing, WIRE_USE_HELD, holder);
    }
}

static void add_block(struct block_listing *listing)
{
    listing->record_count = 0;
    switch (listing->seen.standing) {
    case WIRE_LIVE:
        visit_holds(listing->arena, listing->block->offset, listing->seen.cookie, add_hold,
                    listing);
        break;
    case WIRE_CACHED:
        add_block_record(listing, WIRE_USE_CACHED, cookie_lessee(listing->seen.cookie));
        break;
    case WIRE_INTERNAL:
        add_block_record(listing, WIRE_USE_INTERNAL, HOLDER_NONE);
        break;
    default:
        add_block_record(listing, WIRE_USE_DAMAGED, HOLDER_NONE);
    }
}

void list_blocks(struct page *page, struct arena *arena, uint32_t holder)
{
    static struct heap_block blocks[BLOCKS_A_PAGE];
    uint64_t top = heap_usage(arena->heap).top;
    uint64_t from = MIN(MAX(page->cursor, arena_view(arena)->start), top);
    leases_poll(arena);
    size_t count = list_settled_blocks(arena, &from, top, blocks, COUNT_OF(blocks));
    page->cursor = from < top ? from : 0;

    struct block_listing listing = {.page = page, .arena = arena, .only_holder = holder};
    uint64_t filled_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        listing.block = &blocks[i];
        listing.seen = inspect_block(arena, listing.block, true);
        size_t records = cookie_state(listing.seen.cookie) == STATE_SHARED ? HOLD_RECORDS_MAX : 1;
        if (page->size + records * (sizeof(struct wire_block) + SITE_MAX) > WIRE_TAIL_MAX ||
            filled_bytes > 4 * MIB) {
            page->cursor = blocks[i].offset;
            return;
        }
        if (listing.seen.info.kind == WRAPPER_FREED)
            filled_bytes += listing.seen.info.size;
        add_block(&listing);
    }
}
