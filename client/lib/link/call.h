/* Getting each request answered exactly once, across restarts of the daemon. */
#pragma once

#include "client/lib/link/connection.h"

/* Sends `request` and waits for `reply`. To get a tail, point reply->tail at reply->tail_size + 1
 * bytes, at least WIRE_SENTENCE_MAX; else leave it NULL. The caller owns reply->fds. */
int connection_call(struct connection *connection, struct wire_packet *request,
                    struct wire_packet *reply);

/* The same for a request that its caller can do without: it hardly waits for a silent daemon. After
 * a failure, the caller lets BRIEF_AGAIN_AFTER pass before the next. */
int connection_call_briefly(struct connection *connection, struct wire_packet *request,
                            struct wire_packet *reply);
#define BRIEF_AGAIN_AFTER SECOND

/* Runs a whole WIRE_LIST_* request. `visit` stops it by returning nonzero, which is then the
 * result. `call` stands in for connection_call, so that its caller can lock around each page. */
typedef int (*wire_caller)(void *peer, struct wire_packet *request, struct wire_packet *reply);
typedef int (*record_visitor)(const void *record, void *context);
int list_records(wire_caller call, void *peer, struct wire_message request, record_visitor visit,
                 void *context);
