/* Unix sockets by path. All close on exec. */
#pragma once

/* Any user may reach both. */
int socket_bind(const char *path, int type);
int socket_listen(const char *path);

/* A SOCK_SEQPACKET connection whose reads time out at the deadline, or -1. */
int socket_connect(const char *path);
