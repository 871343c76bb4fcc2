#include "tests/support/sockets.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/require.h"

static int socket_for(const char *path, int type, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    REQUIRE(snprintf(address->sun_path, sizeof address->sun_path, "%s", path) <
            (int)sizeof address->sun_path);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0);
    return fd;
}

int socket_bind(const char *path, int type)
{
    struct sockaddr_un address;
    int fd = socket_for(path, type, &address);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(chmod(path, 0666) == 0);
    return fd;
}

int socket_listen(const char *path)
{
    int fd = socket_bind(path, SOCK_SEQPACKET);
    REQUIRE(listen(fd, SOMAXCONN) == 0);
    return fd;
}

int socket_connect(const char *path)
{
    struct sockaddr_un address;
    int fd = socket_for(path, SOCK_SEQPACKET, &address);
    struct timeval deadline = {.tv_sec = DEADLINE_MS / 1000};
    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline) == 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}
