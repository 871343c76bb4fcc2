/* Sessions: the connections of clients, each with at most one attachment.
 *
 * A request stays in the socket until it has been answered. Its reply is committed together with
 * its effect, so a daemon that finds the same request again after a kill only repeats the reply. */
#pragma once

#include <event2/event.h>

#include "daemon/arena/admin.h"
#include "daemon/arena/channel.h"

/* What a request remembers while it waits, and is made again and again. */
struct progress {
    uint64_t id;
    uint64_t ticket;
    int64_t store_turn;        /* see store_wait_ns */
    uint64_t committed_before; /* a trim */
    struct drain_progress drain;
};

struct session {
    struct session_books *books; /* NULL: unused */
    uint32_t index;
    int fd;
    struct event *readable;
    struct credentials who;
    struct attachment *attachment;
    struct progress progress;
    uint32_t unread_fd_replies;
    bool parked;
    LIST_ENTRY(session) in_parked;
};

/* Takes over those from before a restart. */
void sessions_start(struct event_base *base);

/* Takes over a new connection, or refuses it. */
void session_accept(int fd);

/* Tells a new connection why it is not served, and closes it. */
void session_turn_away(int fd);

/* Binds a session to an attachment, in the open transaction. */
void session_attach(struct session *session, struct attachment *attachment);

void session_hang_up(struct session *session);

/* Makes the waiting requests again. */
void sessions_retry(void);

/* Tells those who wait that the daemon is still there. */
void sessions_reassure(void);
bool sessions_are_waiting(void);
