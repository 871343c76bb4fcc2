/* Packets that a connection still has in it when the daemon is done with it. */
#pragma once

/* Stops more from coming, and throws them away. Call before closing a connection.
 *
 * Before Linux 6.16 they can carry descriptors. Whoever drops the last reference to one, be it the
 * daemon or systemd, waits for its close, and with SO_LINGER a client can make that take days. */
void unread_discard(int fd);
