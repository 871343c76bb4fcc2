/* A session's requests and replies.
 *
 * A request stays in the socket until it has been answered. Its reply is committed together with
 * its effect, so a daemon that finds the same request again after a kill only repeats the reply. */
#pragma once

#include "daemon/server/session.h"

/* The callback of a session's socket. */
void exchange_on_readable(evutil_socket_t fd, short what, void *context);

/* Takes a session off the list of those whose requests wait, if it is on it. */
void exchange_unpark(struct session *session);

/* Tells a connection why it is not served, which `refusal` says. */
void exchange_send_last_word(int fd);

/* Makes the waiting requests again. */
void exchanges_retry(void);

/* Tells those who wait that the daemon is still there. */
void exchanges_reassure(void);
bool exchanges_are_waiting(void);
