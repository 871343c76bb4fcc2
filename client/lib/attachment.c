#include "client/lib/attachment.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "client/lib/cache/cache.h"
#include "client/lib/pins.h"

/* Where a child leaves what it inherited. Its parent's threads may have been in the middle of
 * changing that, so it cannot be taken apart. */
static struct attachment *_Atomic abandoned;

static size_t read_command_line(char text[OBJECT_NAME_MAX])
{
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, OBJECT_NAME_MAX);
    size_t size = got > 0 ? (size_t)got : 0;
    if (fd >= 0)
        close(fd);
    while (size && !text[size - 1])
        size--;
    for (char *gap; (gap = memchr(text, '\0', size));)
        *gap = ' ';
    return size;
}

static void *map_shared(void *place, uint64_t size, int protection, int fd)
{
    int flags = MAP_SHARED | MAP_NORESERVE | (place ? MAP_FIXED : 0);
    void *start = mmap(place, size, protection, flags, fd, 0);
    if (start == MAP_FAILED)
        return NULL;
    /* A core dump would otherwise write, and so allocate, all of it. */
    madvise(start, size, MADV_DONTDUMP);
    return start;
}

/* Aligned, so that an aligned offset is an aligned address in every process. */
static void *map_arena(uint64_t span, int protection, int fd)
{
    char *room = mmap(NULL, span + ALIGNMENT_MAX, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = round_up((uintptr_t)room, ALIGNMENT_MAX) - (uintptr_t)room;
    char *base = map_shared(room + before, span, protection, fd);
    if (!base) {
        munmap(room, span + ALIGNMENT_MAX);
        return NULL;
    }
    if (before)
        munmap(room, before);
    munmap(base + span, ALIGNMENT_MAX - before);
    return base;
}

static int map_reply(struct attachment *attachment, const struct wire_packet *reply)
{
    sbh_arena *arena = attachment->arena;
    const union wire_body *body = &reply->message.body;
    uint64_t span = arena->view.base ? arena->view.span : body->attachment.span;
    if (reply->fd_count != WIRE_FD_ARENA + (size_t)!arena->view.base || span > ARENA_SPAN_MAX ||
        span <= heap_start_for(span) || body->attachment.id - 1 >= ATTACHMENT_ID_MAX)
        return fail(EPROTO, "the daemon's reply does not describe an arena");

    const int writable = PROT_READ | PROT_WRITE;
    attachment->family_token =
        map_shared(NULL, PAGE_BYTES, writable, reply->fds[WIRE_FD_FAMILY_TOKEN]);
    attachment->token =
        map_shared(NULL, sizeof(struct token), writable, reply->fds[WIRE_FD_OWN_TOKEN]);
    void *base = arena->view.base;
    if (attachment->token && attachment->family_token && !base)
        base =
            map_arena(span, arena->is_writable ? writable : PROT_READ, reply->fds[WIRE_FD_ARENA]);
    if (!attachment->token || !attachment->family_token || !base)
        return fail(ENOMEM,
                    "cannot map the %s of addresses that arena '%s' takes (%s); is RLIMIT_AS set?",
                    format_size(span).text, arena->name, strerror(errno));
    madvise(attachment->token, sizeof(struct token), MADV_DONTFORK);
    if (!arena->view.base)
        arena->view = view_of(base, span, body->attachment.secret);
    return 0;
}

static void take_apart(struct attachment *attachment)
{
    /* The tokens go first, so that the daemon finds them gone when it sees the hang-up. */
    if (attachment->token) {
        atomic_store(&attachment->token->closed, true);
        munmap(attachment->token, sizeof(struct token));
    }
    if (attachment->family_token)
        munmap(attachment->family_token, PAGE_BYTES);
    int fd = owned_socket_fd(&attachment->connection.socket);
    if (fd < 0 && attachment->connection.token && connection_resume(&attachment->connection))
        fd = attachment->connection.socket.fd;
    /* A child that ran no fork handler still has the socket open. */
    if (fd >= 0)
        shutdown(fd, SHUT_RDWR);
    connection_close(&attachment->connection);
    caches_destroy(attachment);
    pins_destroy(attachment);
    free(attachment->quarantine);
    free(attachment);
}

struct attachment *attachment_begin(sbh_arena *arena, const char *socket,
                                    struct wire_message message)
{
    struct attachment *attachment = calloc(1, sizeof *attachment);
    if (!attachment) {
        fail_for_memory();
        return NULL;
    }
    attachment->arena = arena;
    char command[OBJECT_NAME_MAX];
    struct wire_packet request = {message, command, read_command_line(command), {0}, 0};
    struct wire_packet reply = {0};
    bool mapped = connection_open(&attachment->connection, socket) == 0 &&
                  connection_call(&attachment->connection, &request, &reply) == 0 &&
                  map_reply(attachment, &reply) == 0;
    int error = errno;
    wire_close_fds(&reply);
    if (!mapped) {
        take_apart(attachment);
        errno = error;
        return NULL;
    }

    uint32_t id = reply.message.body.attachment.id;
    attachment->actor = (struct actor){arena->view, id, free_part};
    attachment->connection.token = attachment->token;
    attachment->connection.served = &view_header(&arena->view)->served;
    attachment->connection.key = reply.message.body.attachment.key;
    attachment->connection.slot = reply.message.body.attachment.slot;
    attachment->inherited = arena->newest;
    arena->newest = attachment;
    arena->attachment = attachment;
    return attachment;
}

struct attachment *attachment_join(sbh_arena *arena)
{
    if (!arena) {
        fail_no_arena();
        return NULL;
    }
    pthread_mutex_lock(&arena->join_lock);
    struct attachment *attachment = arena->attachment;
    if (!attachment) {
        const struct connection *parent = &arena->newest->connection;
        struct wire_message request = {.op = WIRE_JOIN};
        request.body.attachment.key = parent->key;
        request.body.attachment.slot = parent->slot;
        attachment = attachment_begin(arena, parent->address.sun_path, request);
        if (!attachment && errno == ECONNREFUSED)
            errno = ECONNRESET; /* as the parent's calls would give */
    }
    pthread_mutex_unlock(&arena->join_lock);
    if (attachment && is_destroyed(attachment)) {
        fail_destroyed(arena);
        return NULL;
    }
    return attachment;
}

void attachments_end(sbh_arena *arena)
{
    struct attachment *next = arena->newest;
    if (arena->attachment) {
        next = arena->attachment->inherited;
        take_apart(arena->attachment);
    }
    while (next) {
        struct attachment *inherited = next;
        next = inherited->inherited;
        munmap(inherited->family_token, PAGE_BYTES);
        connection_close(&inherited->connection);
        inherited->inherited = atomic_exchange(&abandoned, inherited);
    }
}

int attachment_lock_calls(struct attachment *attachment)
{
    uint64_t given_up = attachment->calls_given_up;
    pthread_mutex_lock(&attachment->call_lock);
    if (attachment->calls_given_up == given_up)
        return 0;
    pthread_mutex_unlock(&attachment->call_lock);
    return fail_with(ECONNRESET, "sbhd has gone away or does not answer; memory stays valid");
}

int attachment_call_locked(struct attachment *attachment, struct wire_packet *request,
                           struct wire_packet *reply)
{
    int result = connection_call(&attachment->connection, request, reply);
    if (result < 0 && errno == ECONNRESET)
        attachment->calls_given_up++;
    return result;
}

int attachment_call(void *peer, struct wire_packet *request, struct wire_packet *reply)
{
    struct attachment *attachment = peer;
    if (attachment_lock_calls(attachment) < 0)
        return -1;
    int result = attachment_call_locked(attachment, request, reply);
    pthread_mutex_unlock(&attachment->call_lock);
    return result;
}

int attachment_call_briefly(struct attachment *attachment, struct wire_packet *request,
                            struct wire_packet *reply)
{
    if (pthread_mutex_trylock(&attachment->call_lock) != 0)
        return fail_with(EBUSY, "another thread is waiting for sbhd");
    int result = connection_call_briefly(&attachment->connection, request, reply);
    pthread_mutex_unlock(&attachment->call_lock);
    return result;
}

int attachment_list(sbh_arena *arena, enum wire_op op, bool has_visitor, record_visitor visit,
                    void *context)
{
    struct attachment *attachment = attachment_of(arena);
    if (!attachment)
        return -1;
    if (!has_visitor)
        return fail_with(EINVAL, "the visitor is NULL");
    return list_records(attachment_call, attachment, (struct wire_message){.op = (uint8_t)op},
                        visit, context);
}

void attachment_ring(struct attachment *attachment)
{
    uint64_t doorbell = atomic_load(&view_header(&attachment->actor.view)->doorbell);
    if (!doorbell || doorbell == attachment->doorbell_rung)
        return;
    int saved_errno = errno;
    /* Whoever has the lock is mending the connection already. */
    if (!connection_ring(&attachment->connection) &&
        pthread_mutex_trylock(&attachment->call_lock) == 0) {
        connection_resume(&attachment->connection);
        pthread_mutex_unlock(&attachment->call_lock);
    }
    attachment->doorbell_rung = doorbell;
    errno = saved_errno;
}

bool heat_window(struct attachment *attachment, uint64_t block)
{
    if (is_destroyed(attachment))
        return false;
    mark_make_hot(&attachment->actor.view, block);
    attachment_ring(attachment);
    return true;
}
