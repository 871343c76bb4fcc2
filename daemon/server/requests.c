#include "daemon/server/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <sbh.h>
#include <unistd.h>

#include "daemon/arena/claim.h"
#include "daemon/arena/lease.h"
#include "daemon/arena/listing.h"
#include "daemon/arena/object.h"
#include "daemon/arena/sweep.h"
#include "daemon/arena/watcher.h"
#include "daemon/store.h"

static uint64_t *ticket_of(const struct request *request)
{
    return &request->session->progress.ticket;
}

/* ---- Attaching ---- */

static void describe_attachment(struct request *request)
{
    const struct attachment *attachment = request->session->attachment;
    union wire_body *body = &request->out.message.body;
    body->attachment.key = attachment->books->key;
    body->attachment.span = attachment->arena->memory.size;
    body->attachment.secret = attachment->arena->books->secret;
    body->attachment.slot = attachment->index;
    body->attachment.id = attachment->books->id;
}

/* The arena's descriptor goes after the tokens', which are not there yet. */
static enum outcome add_arena_fd(struct request *request, const struct arena *arena, uint32_t flags)
{
    request->own_fd_count = request->out.fd_count = WIRE_FD_ARENA;
    request->out.fds[WIRE_FD_FAMILY_TOKEN] = request->out.fds[WIRE_FD_OWN_TOKEN] = -1;
    if (request->in.message.op != WIRE_OPEN)
        return DONE;
    int fd = flags & SBH_RDONLY ? segment_reopen(&arena->memory, O_RDONLY) : arena->memory.fd;
    if (fd < 0)
        return refuse_for_lack_of("a descriptor for an attachment");
    request->out.fds[request->out.fd_count++] = fd;
    request->own_fd_count += !!(flags & SBH_RDONLY);
    return DONE;
}

static enum outcome attach(struct request *request, struct arena *arena, uint32_t flags)
{
    struct session *session = request->session;
    struct applicant applicant = {session->who.uid, session->who.pid, flags, request->in.tail};
    struct attachment *attachment;
    int token_fds[2];
    enum outcome outcome = add_arena_fd(request, arena, flags);
    if (outcome == DONE)
        outcome = attachment_create(arena, &applicant, token_fds, &attachment);
    if (outcome != DONE) {
        request_close_fds(request);
        return outcome;
    }
    memcpy(request->out.fds, token_fds, sizeof token_fds);
    session_attach(session, attachment);
    describe_attachment(request);
    request->arena = arena;
    return DONE;
}

static enum outcome open_arena(struct request *request)
{
    struct arena *arena;
    bool created;
    enum outcome outcome = admin_open(&request->session->who, &request->in.message,
                                      ticket_of(request), &arena, &created);
    if (outcome != DONE)
        return outcome;
    outcome = attach(request, arena, request->in.message.flags);
    if (outcome != DONE && created)
        arena_abandon(arena);
    return outcome;
}

/* The key stands in for credentials, as an inherited descriptor would. */
static enum outcome find_by_key(const struct request *request, struct attachment **found)
{
    const union wire_body *body = &request->in.message.body;
    *found = body->attachment.slot < ATTACHMENTS_MAX ? &attachments[body->attachment.slot] : NULL;
    if (!*found || !(*found)->books || (*found)->books->key != body->attachment.key) {
        refuse(ECONNRESET, "this sbhd does not know the arena: the daemon that owned it "
                           "has been stopped; close the arena and open it again");
        return REFUSED;
    }
    return DONE;
}

static enum outcome refuse_destroyed(const struct arena *arena)
{
    return refuse(EIDRM, "arena '%s' has been destroyed; close it", arena->name.name);
}

static enum outcome join(struct request *request)
{
    struct attachment *parent;
    if (find_by_key(request, &parent) != DONE)
        return REFUSED;
    if (parent->arena->books->destroyed)
        return refuse_destroyed(parent->arena);
    return attach(request, parent->arena, parent->books->flags);
}

static enum outcome resume(struct request *request)
{
    struct attachment *attachment;
    if (find_by_key(request, &attachment) != DONE)
        return REFUSED;
    if (attachment->books->process_gone)
        return refuse(ECONNRESET, "the attachment has ended; close the arena and open it again");
    struct session *old = attachment->session;
    if (old) {
        old->attachment = NULL;
        attachment->session = NULL;
        session_hang_up(old);
    }
    session_attach(request->session, attachment);
    return DONE;
}

/* ---- Blocks and names ---- */

static void add_runs(struct request *request)
{
    const struct attachment *attachment = request->session->attachment;
    request->out.tail = lease_runs(attachment);
    request->out.tail_size = attachment->books->lease.run_count * sizeof(struct wire_run);
}

static enum outcome lease(struct request *request)
{
    struct attachment *attachment = request->session->attachment;
    const struct wire_message *in = &request->in.message;
    if (request->in.tail_size && !*ticket_of(request))
        lease_take_surplus(attachment, request->in.tail, request->in.tail_size / sizeof(uint64_t));
    if (!in->body.lease.count)
        return DONE;
    struct lease_order order = {in->id, in->body.lease.capacity, in->body.lease.alignment,
                                in->body.lease.count};
    bool zeroed;
    enum outcome outcome = lease_grant(attachment, &order, ticket_of(request), &zeroed);
    if (outcome == DONE) {
        arena_recharge(request->arena);
        request->out.message.flags = zeroed ? WIRE_ZEROED : 0;
        add_runs(request);
    }
    return outcome;
}

static enum outcome resize(struct request *request)
{
    const union wire_body *body = &request->in.message.body;
    return lease_resize(request->session->attachment, body->block.offset, body->block.capacity,
                        ticket_of(request));
}

static enum outcome sync_pins(struct request *request)
{
    arena_collect_pins(request->arena);
    return DONE;
}

static enum outcome publish(struct request *request)
{
    const struct wire_message *in = &request->in.message;
    struct offer offer = {in->body.block.offset, in->body.block.hold, in->body.block.nonce};
    return name_publish(request->arena, request->in.tail, offer, in->flags & SBH_REPLACE,
                        ticket_of(request), &request->sequel);
}

static enum outcome look_up(struct request *request)
{
    return name_look_up(request->session->attachment, request->in.tail,
                        &request->out.message.body.block.offset);
}

static enum outcome unlink_name(struct request *request)
{
    return name_unlink(request->arena, request->in.tail, &request->sequel);
}

/* ---- Channels ---- */

static enum outcome open_channel(struct request *request)
{
    const struct wire_message *in = &request->in.message;
    struct channel_order order = {in->id, request->in.tail, in->body.channel.capacity, in->flags};
    enum outcome outcome =
        channel_open(request->session->attachment, &order, ticket_of(request), &request->opened);
    if (outcome == DONE) {
        union wire_body *body = &request->out.message.body;
        body->channel.end = in->id;
        body->channel.ring = request->opened->ring;
        body->channel.capacity = request->opened->capacity;
    }
    return outcome;
}

static enum outcome find_end(const struct request *request, struct claim **end)
{
    return channel_end(request->session->attachment, request->in.message.body.channel.end, end);
}

static enum outcome close_channel(struct request *request)
{
    struct claim *end;
    if (find_end(request, &end) == DONE)
        channel_close(request->session->attachment, end);
    return DONE;
}

static enum outcome watch_channel(struct request *request)
{
    struct claim *end;
    const struct watcher_books *watcher;
    if (find_end(request, &end) != DONE ||
        watcher_create(request->session->attachment, end, request->out.fds, &watcher) != DONE)
        return REFUSED;
    request->own_fd_count = request->out.fd_count = 1;
    request->out.message.body.channel.watcher = watcher->slot;
    request->out.message.body.channel.watcher_serial = watcher->serial;
    return DONE;
}

static enum outcome lend_waker(struct request *request)
{
    struct claim *end;
    if (find_end(request, &end) != DONE)
        return REFUSED;
    request->out.fds[0] =
        watcher_lend(request->arena, end, request->in.message.body.channel.watcher,
                     &request->out.message.body.channel.watcher_serial);
    request->out.fd_count = request->out.fds[0] >= 0;
    return DONE;
}

static enum outcome receive(struct request *request)
{
    struct claim *end;
    uint64_t *block = &request->out.message.body.block.offset;
    if (find_end(request, &end) != DONE ||
        channel_deliver(request->session->attachment, end, block) != DONE)
        return REFUSED;
    watcher_arm(request->arena, end);
    return DONE;
}

/* ---- Administration ---- */

static enum outcome create(struct request *request)
{
    return admin_create(&request->session->who, &request->in.message, ticket_of(request));
}

static enum outcome set(struct request *request)
{
    return admin_set(&request->session->who, &request->in.message, request->arena);
}

static enum outcome destroy(struct request *request)
{
    return admin_destroy(request->arena, request->in.message.flags & WIRE_FORCE,
                         ticket_of(request));
}

static enum outcome trim(struct request *request)
{
    struct progress *progress = &request->session->progress;
    struct arena *arena = request->arena;
    if (!progress->ticket)
        progress->committed_before = arena->charged;
    if (admin_settle(arena, SWEEP_REVOKE | SWEEP_WHOLE, &progress->ticket) == WAITING)
        return WAITING;
    request->out.message.body.amount.bytes =
        progress->committed_before - MIN(progress->committed_before, arena->charged);
    return DONE;
}

static void put_amount(struct request *request, struct amount amount)
{
    request->out.message.body.amount.blocks += amount.blocks;
    request->out.message.body.amount.bytes += amount.bytes;
}

static enum outcome reclaim(struct request *request)
{
    uint32_t flags = request->in.message.flags;
    uint32_t work = SWEEP_WHOLE | SWEEP_COUNT_STRANDED;
    if (flags & WIRE_CONFIRMED)
        work |= SWEEP_FREE_HANDLES | (flags & WIRE_DISOWNED ? SWEEP_FREE_DISOWNED : 0);
    if (admin_settle(request->arena, work, ticket_of(request)) == WAITING)
        return WAITING;
    put_amount(request, request->arena->sweep.stranded[STRANDED_HANDLES]);
    if (flags & WIRE_DISOWNED)
        put_amount(request, request->arena->sweep.stranded[STRANDED_DISOWNED]);
    return DONE;
}

static enum outcome drain(struct request *request)
{
    struct drain_progress *progress = &request->session->progress.drain;
    request->is_sliced = true;
    enum outcome outcome = channel_drain(request->arena, request->in.tail,
                                         request->in.message.flags & WIRE_CONFIRMED, progress);
    put_amount(request, progress->amount);
    return outcome;
}

/* ---- Listings ---- */

static struct page page_for(const struct request *request)
{
    return (struct page){request->out.tail, 0, request->in.message.body.cursor};
}

static enum outcome put_page(struct request *request, const struct page *page)
{
    request->out.tail_size = page->size;
    request->out.message.body.cursor = page->cursor;
    return DONE;
}

static bool is_visible(const struct request *request, const struct arena *arena)
{
    const struct credentials *who = &request->session->who;
    return arena_is_listed(arena) &&
           (has_right(who, arena, RIGHT_READ) || has_right(who, arena, RIGHT_OWN));
}

static enum outcome count_visible_arenas(struct request *request)
{
    uint64_t *ticket = ticket_of(request);
    bool asked = *ticket;
    for (uint32_t index = 0; !asked && index < arena_end; index++) {
        *ticket = 0;
        if (is_visible(request, arenas[index]))
            admin_settle(arenas[index], SWEEP_CENSUS, ticket);
    }
    if (!asked)
        *ticket = sweep_ticket();
    for (uint32_t index = 0; index < arena_end; index++)
        if (is_visible(request, arenas[index]) && !sweep_has_served(arenas[index], *ticket))
            return WAITING;
    return DONE;
}

static enum outcome list_arenas(struct request *request)
{
    struct page page = page_for(request);
    struct arena *arena;
    if (request->in.message.arena.name[0]) {
        if (admin_find(&request->session->who, &request->in.message, RIGHT_READ, &arena) != DONE)
            return REFUSED;
        if (admin_settle(arena, SWEEP_CENSUS, ticket_of(request)) == WAITING)
            return WAITING;
        list_arena(&page, arena);
        page.cursor = 0;
        return put_page(request, &page);
    }
    if (!page.cursor && count_visible_arenas(request) == WAITING)
        return WAITING;
    for (; page.cursor < arena_end && page_has_room(&page); page.cursor++)
        if (is_visible(request, arenas[page.cursor]))
            list_arena(&page, arenas[page.cursor]);
    page.cursor = page.cursor < arena_end ? page.cursor : 0;
    return put_page(request, &page);
}

static enum outcome list(struct request *request)
{
    static void (*const listers[WIRE_OPS])(struct page *, struct arena *) = {
        [WIRE_LIST_CLIENTS] = list_clients, [WIRE_LIST_NAMES] = list_names,
        [WIRE_LIST_PINS] = list_pins,       [WIRE_LIST_CHANNELS] = list_channels,
        [WIRE_LIST_PAGES] = list_pages,     [WIRE_LIST_FAULTS] = list_faults,
        [WIRE_LIST_CLASSES] = list_classes};
    const struct wire_message *in = &request->in.message;
    const struct attachment *attachment = request->session->attachment;
    struct page page = page_for(request);
    if (!page.cursor) {
        uint32_t work = in->op == WIRE_LIST_CLASSES ? SWEEP_CENSUS : 0;
        if (admin_settle(request->arena, work, ticket_of(request)) == WAITING)
            return WAITING;
        arena_collect_pins(request->arena);
    }
    if (in->op != WIRE_LIST_BLOCKS)
        listers[in->op](&page, request->arena);
    else
        list_blocks(&page, request->arena,
                    in->flags & WIRE_OWN_HOLDS && attachment ? attachment->books->id : HOLDER_NONE);
    return put_page(request, &page);
}

/* ---- The table ---- */

enum subject {
    ON_NOTHING,
    ON_NEW_ATTACHMENT, /* the session must have none */
    ON_ATTACHMENT,
    ON_ARENA, /* the one named, or else the attachment's */
};

struct operation {
    enum outcome (*perform)(struct request *request);
    enum subject subject;
    enum right right;
};

static const struct operation operations[WIRE_OPS] = {
    [WIRE_OPEN] = {open_arena, ON_NEW_ATTACHMENT, RIGHT_READ},
    [WIRE_JOIN] = {join, ON_NEW_ATTACHMENT, RIGHT_READ},
    [WIRE_RESUME] = {resume, ON_NEW_ATTACHMENT, RIGHT_READ},
    [WIRE_LEASE] = {lease, ON_ATTACHMENT, RIGHT_WRITE},
    [WIRE_RESIZE] = {resize, ON_ATTACHMENT, RIGHT_WRITE},
    [WIRE_SYNC] = {sync_pins, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_PUBLISH] = {publish, ON_ATTACHMENT, RIGHT_WRITE},
    [WIRE_LOOKUP] = {look_up, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_UNLINK] = {unlink_name, ON_ATTACHMENT, RIGHT_WRITE},
    [WIRE_CHANNEL_OPEN] = {open_channel, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_CHANNEL_CLOSE] = {close_channel, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_CHANNEL_WATCH] = {watch_channel, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_CHANNEL_WAKER] = {lend_waker, ON_ATTACHMENT, RIGHT_WRITE},
    [WIRE_CHANNEL_RECEIVE] = {receive, ON_ATTACHMENT, RIGHT_READ},
    [WIRE_CREATE] = {create, ON_NOTHING, RIGHT_OWN},
    [WIRE_SET] = {set, ON_ARENA, RIGHT_OWN},
    [WIRE_DESTROY] = {destroy, ON_ARENA, RIGHT_OWN},
    [WIRE_TRIM] = {trim, ON_ARENA, RIGHT_WRITE},
    [WIRE_RECLAIM] = {reclaim, ON_ARENA, RIGHT_WRITE},
    [WIRE_DRAIN] = {drain, ON_ARENA, RIGHT_WRITE},
    [WIRE_LIST_ARENAS] = {list_arenas, ON_NOTHING, RIGHT_READ},
    [WIRE_LIST_CLIENTS] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_NAMES] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_PINS] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_CHANNELS] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_BLOCKS] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_PAGES] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_FAULTS] = {list, ON_ARENA, RIGHT_READ},
    [WIRE_LIST_CLASSES] = {list, ON_ARENA, RIGHT_READ},
};

static enum outcome use_attachment(struct request *request, enum right right)
{
    struct attachment *attachment = request->session->attachment;
    if (!attachment)
        return refuse(EINVAL, "this request needs an open arena");
    if (attachment->arena->books->destroyed && request->in.message.op != WIRE_CHANNEL_CLOSE)
        return refuse_destroyed(attachment->arena);
    if (right == RIGHT_OWN || (right == RIGHT_WRITE && !attachment_may_write(attachment)))
        return refuse(EACCES, "the arena was not opened with the right to do that");
    request->arena = attachment->arena;
    atomic_fetch_add_explicit(&view_header(arena_view(request->arena))->served, 1,
                              memory_order_relaxed);
    /* A client makes its next request only once it has written a lease, or given up on it. */
    lease_conclude(attachment);
    pins_collect(attachment);
    return DONE;
}

enum outcome request_perform(struct request *request)
{
    const struct wire_message *in = &request->in.message;
    const struct operation *operation = &operations[in->op];
    enum outcome outcome = DONE;
    /* These store descriptors with no new connection, which is where the others are held off. */
    struct progress *progress = &request->session->progress;
    if ((in->op == WIRE_CREATE || in->op == WIRE_CHANNEL_WATCH) && !progress->has_rested &&
        store_rest_ns()) {
        progress->has_rested = true;
        return WAITING;
    }
    if (operation->subject == ON_NEW_ATTACHMENT && request->session->attachment)
        outcome = refuse(EINVAL, "this connection has an open arena already");
    else if (operation->subject == ON_ARENA && in->arena.name[0])
        outcome = admin_find(&request->session->who, in, operation->right, &request->arena);
    else if (operation->subject >= ON_ATTACHMENT)
        outcome = use_attachment(request, operation->right);
    return outcome == DONE ? operation->perform(request) : outcome;
}

void request_follow_up(struct request *request, enum outcome outcome)
{
    struct arena *arena = request->arena;
    if (!arena)
        return;
    if (outcome == DONE) {
        sequel_run(arena, &request->sequel);
        if (request->opened)
            channel_announce(arena, request->opened);
        if (request->in.message.op == WIRE_DESTROY)
            admin_announce_destruction(arena);
    }
    arena_recharge(arena);
}

void request_close_fds(struct request *request)
{
    for (size_t i = 0; i < request->own_fd_count; i++)
        if (request->out.fds[i] >= 0)
            close(request->out.fds[i]);
    request->own_fd_count = request->out.fd_count = 0;
}

bool request_only_reads(enum wire_op op)
{
    return op >= WIRE_LIST_ARENAS || op == WIRE_CHANNEL_WAKER;
}

enum repeat request_complete_repeat(struct request *request)
{
    const struct attachment *attachment = request->session->attachment;
    struct claim *end;
    int token_fds[2];
    switch (request->in.message.op) {
    case WIRE_OPEN:
    case WIRE_JOIN:
        if (add_arena_fd(request, attachment->arena, attachment->books->flags) == DONE &&
            attachment_token_fds(attachment, token_fds) == DONE) {
            memcpy(request->out.fds, token_fds, sizeof token_fds);
            return REPEAT_SEND;
        }
        request_close_fds(request);
        return REPEAT_AFRESH;
    case WIRE_LEASE:
        if (attachment->books->lease.id == request->in.message.id)
            add_runs(request);
        return REPEAT_SEND;
    case WIRE_CHANNEL_WATCH:
        return find_end(request, &end) == DONE && watcher_was_delivered(end) ? REPEAT_SKIP
                                                                             : REPEAT_AFRESH;
    default:
        return REPEAT_SEND;
    }
}

void request_ring(const struct request *request)
{
    const struct attachment *attachment = request->session->attachment;
    if (!attachment)
        return;
    sweep_wake(attachment->arena);
    const struct claim *end =
        claim_find(attachment, CLAIM_END, request->in.message.body.channel.end);
    if (end)
        channel_announce(attachment->arena, claim_target(attachment->arena, end));
}
