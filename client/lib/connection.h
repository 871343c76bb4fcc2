/* A connection to sbhd that gets each request answered exactly once, across daemon restarts.
 * One thread at a time may call; any thread may ring. */
#pragma once

#include <stdint.h>
#include <sys/un.h>

#include "client/lib/owned_socket.h"
#include "client/lib/spin.h"
#include "proto/wire.h"

struct token;

struct connection {
    struct sockaddr_un address;
    struct owned_socket socket;
    uint64_t last_id;

    /* Set once attached. */
    struct token *token;
    const _Atomic uint64_t *served;
    struct spin spin;
    uint64_t key;
    uint32_t slot;
};

/* `path` may be NULL, for $SBH_SOCKET or the default. Like the rest, returns 0, or -1 with errno
 * and the sentence set. */
int connection_open(struct connection *connection, const char *path);
void connection_close(struct connection *connection);

/* Sends `request` and waits for `reply`. To get a tail, point reply->tail at reply->tail_size + 1
 * bytes, at least WIRE_SENTENCE_MAX; else leave it NULL. The caller owns reply->fds. */
int connection_call(struct connection *connection, struct wire_packet *request,
                    struct wire_packet *reply);

/* The same, with less than the usual five seconds for a daemon that shows no sign of life. */
int connection_call_within(struct connection *connection, struct wire_packet *request,
                           struct wire_packet *reply, int64_t patience_ns);

/* Sends a notice without ever waiting. Returns 0 or an errno. */
int connection_notify(struct connection *connection, struct wire_message notice);

/* Whether the daemon, or systemd on its behalf, still has the other end. */
bool connection_is_up(const struct connection *connection);

/* Sends WIRE_DOORBELL without ever waiting. False if the connection is lost. */
bool connection_ring(struct connection *connection);

/* Replaces a lost connection of an attachment, without waiting. The daemon takes that for a ring
 * too. One thread at a time, as for a call. */
bool connection_resume(struct connection *connection);

/* Runs a whole WIRE_LIST_* request. `visit` stops it by returning nonzero, which is then the
 * result. `call` stands in for connection_call, so that its caller can lock around each page. */
typedef int (*wire_caller)(void *peer, struct wire_packet *request, struct wire_packet *reply);
typedef int (*record_visitor)(const void *record, void *context);
int list_records(wire_caller call, void *peer, struct wire_message request, record_visitor visit,
                 void *context);
