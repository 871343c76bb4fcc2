#include "daemon/server/session.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/arena/quota.h"
#include "daemon/server/requests.h"
#include "daemon/server/unread.h"
#include "daemon/server/vigil.h"
#include "daemon/store.h"

/* Descriptors in flight count against our limit until the client reads them. */
#define UNREAD_FD_REPLIES_MAX 4

static struct event_base *events;
static struct session sessions[SESSIONS_MAX];
static LIST_HEAD(, session) parked;

static bool has_unread(const struct session *session)
{
    int bytes = 0;
    return ioctl(session->fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

static void unpark(struct session *session)
{
    if (!session->parked)
        return;
    session->parked = false;
    LIST_REMOVE(session, in_parked);
}

static void park(struct session *session)
{
    session->parked = true;
    LIST_INSERT_HEAD(&parked, session, in_parked);
    event_del(session->readable);
}

static void discard(struct session *session)
{
    if (session->readable)
        event_free(session->readable);
    free(session->who.groups);
    if (session->fd >= 0)
        unread_discard(session->fd);
    store_close(STORED_CONNECTION, session->index, session->fd);
    *session = (struct session){0};
}

void session_hang_up(struct session *session)
{
    struct attachment *attachment = session->attachment;
    BOOKS_SET(session->books->used, false);
    journal_commit();
    unpark(session);
    quota_add(session->who.uid, QUOTA_CONNECTIONS, -1);
    discard(session);
    if (attachment) {
        attachment->session = NULL;
        vigil_begin(attachment);
    }
}

void session_attach(struct session *session, struct attachment *attachment)
{
    BOOKS_SET(session->books->attachment, attachment->index + 1);
    session->attachment = attachment;
    attachment->session = session;
    vigil_end(attachment);
}

static void drop(struct session *session, const char *reason)
{
    log_limited("closed the connection of pid %u (uid %u): %s", session->who.pid, session->who.uid,
                reason);
    session_hang_up(session);
}

static void consume(const struct session *session)
{
    recv(session->fd, NULL, 0, MSG_DONTWAIT);
}

static void put_refusal(struct wire_packet *reply)
{
    reply->message.error = refusal.error;
    reply->tail = refusal.sentence;
    reply->tail_size = strlen(refusal.sentence);
}

/* Has id 0, which answers whatever the client asks. */
static void send_last_word(int fd)
{
    struct wire_packet reply = {.message.op = WIRE_OPEN};
    put_refusal(&reply);
    wire_send(fd, &reply);
    /* A close with packets unread would reach the client as a reset, ahead of the reply. */
    unread_discard(fd);
}

void session_turn_away(int fd)
{
    send_last_word(fd);
    close(fd);
}

static void send_reply(struct session *session, struct request *request)
{
    if (request->out.fd_count)
        session->unread_fd_replies = has_unread(session) ? session->unread_fd_replies + 1 : 0;
    int error = session->unread_fd_replies > UNREAD_FD_REPLIES_MAX
                    ? EAGAIN
                    : wire_send(session->fd, &request->out);
    if (!error && session->attachment)
        atomic_store_explicit(&session->attachment->token->answered, request->out.message.id,
                              memory_order_relaxed);
    request_close_fds(request);
    fault_point();
    if (error == EAGAIN)
        drop(session, "it does not read its replies");
    else if (error == EPIPE || error == ECONNRESET)
        session_hang_up(session);
    else if (error && error != ENOMEM && error != ENOBUFS && error != EINTR)
        drop(session, strerror(error));
    else if (!error)
        consume(session); /* otherwise it comes round again, and the reply is repeated */
}

static void remember(struct session *session, const struct wire_packet *reply)
{
    struct session_books *books = session->books;
    journal_save(&books->reply, offsetof(struct wire_message, arena));
    memcpy(&books->reply, &reply->message, offsetof(struct wire_message, arena));
    /* If this is rolled back, the sentence that it overwrote was for a request that is past. */
    if (reply->message.error)
        (void)snprintf(books->sentence, sizeof books->sentence, "%.255s", refusal.sentence);
}

static void answer(struct session *session, struct request *request)
{
    const struct wire_message *asked = &request->in.message;
    if (session->progress.id != asked->id)
        session->progress = (struct progress){.id = asked->id};
    request->out.message = (struct wire_message){.op = asked->op, .id = asked->id};

    enum outcome outcome = request_perform(request);
    if (outcome != DONE)
        journal_rollback();
    if (outcome == WAITING) {
        if (!request->is_sliced)
            park(session);
        return;
    }
    if (outcome == REFUSED)
        put_refusal(&request->out);
    if (!request_only_reads(asked->op))
        remember(session, &request->out);
    journal_commit();
    request_follow_up(request, outcome);
    send_reply(session, request);
}

static void repeat(struct session *session, struct request *request)
{
    request->out.message = session->books->reply;
    if (request->out.message.error) {
        request->out.tail = session->books->sentence;
        request->out.tail_size = strlen(session->books->sentence);
        send_reply(session, request);
        return;
    }
    switch (request_complete_repeat(request)) {
    case REPEAT_SEND:
        send_reply(session, request);
        break;
    case REPEAT_AFRESH:
        answer(session, request);
        break;
    case REPEAT_SKIP:
        consume(session);
    }
}

static void serve(struct session *session, struct request *request)
{
    const struct wire_message *asked = &request->in.message;
    const struct attachment *attachment = session->attachment;
    uint64_t last_id = session->books->reply.id;
    if (asked->op == WIRE_DOORBELL) {
        request_ring(request);
        consume(session);
    } else if (asked->op == WIRE_BUSY || !asked->id || asked->error) {
        drop(session, "it sent a malformed packet");
    } else if (asked->id == last_id && asked->op == session->books->reply.op) {
        repeat(session, request);
    } else if (asked->id <= last_id || (attachment && attachment->token->request != asked->id)) {
        consume(session); /* the client is no longer waiting for this one */
    } else {
        answer(session, request);
    }
}

static void refuse_mismatch(struct session *session, const struct wire_message *message)
{
    if (message->version != WIRE_VERSION)
        refuse(EPROTO,
               "the client speaks protocol version %u and sbhd %s speaks version %d; upgrade the "
               "older one",
               message->version, SBH_VERSION, WIRE_VERSION);
    else
        refuse(EPROTO, "the client is a %u-bit program, and sbhd serves only 64-bit ones",
               message->pointer_bits);
    send_last_word(session->fd);
    drop(session, refusal.sentence);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    alignas(8) static char in[WIRE_TAIL_MAX + 1];
    alignas(8) static char out[WIRE_TAIL_MAX];
    struct session *session = context;
    /* Whatever else it sent, its end comes first: others may be waiting for its memory. */
    if (what & EV_CLOSED && session->attachment) {
        session_hang_up(session);
        return;
    }
    struct request request = {
        .session = session, .in = {.tail = in, .tail_size = WIRE_TAIL_MAX}, .out = {.tail = out}};
    switch (wire_receive(fd, WIRE_FROM_CLIENT, MSG_PEEK | MSG_DONTWAIT, &request.in)) {
    case WIRE_OK:
        serve(session, &request);
        break;
    case WIRE_NOTHING:
        break;
    case WIRE_CLOSED:
        session_hang_up(session);
        break;
    case WIRE_MISMATCH:
        refuse_mismatch(session, &request.in.message);
        break;
    default:
        drop(session, "it sent a malformed packet");
    }
}

void sessions_retry(void)
{
    /* Those that wait again join a new list. They are taken oldest first. */
    static struct session *waiting[SESSIONS_MAX];
    size_t count = 0;
    while (!LIST_EMPTY(&parked))
        unpark(waiting[count++] = LIST_FIRST(&parked));
    while (count--) {
        struct session *session = waiting[count];
        if (session->books && event_add(session->readable, NULL) < 0)
            drop(session, "there is no memory to watch it with"); /* its client will resume */
        else if (session->books)
            on_readable(session->fd, EV_READ, session);
    }
}

bool sessions_are_waiting(void)
{
    return !LIST_EMPTY(&parked);
}

void sessions_reassure(void)
{
    const struct session *session;
    LIST_FOREACH(session, &parked, in_parked)
    if (!has_unread(session))
        wire_send(session->fd, &(struct wire_packet){.message.op = WIRE_BUSY});
}

static bool read_credentials(int fd, struct credentials *who)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    *who = (struct credentials){.uid = peer.uid, .gid = peer.gid, .pid = (uint32_t)peer.pid};
    size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0)
        return true;
    who->groups = errno == ERANGE ? malloc(size) : NULL;
    who->group_count = size / sizeof(gid_t);
    return who->groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, who->groups, &size) == 0;
}

static bool set_up(struct session *session, uint32_t index, int fd)
{
    *session = (struct session){.books = &root->sessions[index], .index = index, .fd = fd};
    session->readable =
        event_new(events, fd, EV_READ | EV_CLOSED | EV_PERSIST, on_readable, session);
    return session->readable && read_credentials(fd, &session->who) &&
           event_add(session->readable, NULL) == 0;
}

static enum outcome admit(struct session *session, uint32_t index, int fd)
{
    if (!set_up(session, index, fd))
        return refuse_for_lack_of("memory for a connection");
    if (quota_check(session->who.uid, QUOTA_CONNECTIONS, 1) != DONE)
        return REFUSED;
    return store_keep(STORED_CONNECTION, index, fd)
               ? DONE
               : refuse_for_lack_of("a connection into the descriptor store");
}

void session_accept(int fd)
{
    uint32_t index = 0;
    while (index < SESSIONS_MAX && sessions[index].books)
        index++;
    if (index == SESSIONS_MAX) {
        refuse(ENOMEM, "the limit of %u connections in all is reached", SESSIONS_MAX);
        session_turn_away(fd);
        return;
    }
    struct session *session = &sessions[index];
    if (admit(session, index, fd) != DONE) {
        /* It never reached the store, so it must not make others wait out a rest. */
        session->fd = -1;
        discard(session);
        session_turn_away(fd);
        return;
    }
    session->books->attachment = 0;
    session->books->reply.id = 0;
    BOOKS_SET(session->books->used, true);
    BOOKS_SET(root->session_end, MAX(root->session_end, index + 1));
    journal_commit();
    quota_add(session->who.uid, QUOTA_CONNECTIONS, 1);
    /* Its request waits for the next turn, behind any hang-up that came before the connection. */
}

static void adopt(uint32_t index)
{
    struct session *session = &sessions[index];
    int fd = store_take(STORED_CONNECTION, index);
    if (!set_up(session, index, fd)) {
        /* Its client will connect again and resume. */
        BOOKS_SET(session->books->used, false);
        journal_commit();
        discard(session);
        return;
    }
    quota_add(session->who.uid, QUOTA_CONNECTIONS, 1);
    if (session->books->attachment) {
        session->attachment = &attachments[session->books->attachment - 1];
        session->attachment->session = session;
    }
}

void sessions_start(struct event_base *base)
{
    events = base;
    for (uint32_t index = 0; index < root->session_end; index++)
        if (root->sessions[index].used)
            adopt(index);
}
