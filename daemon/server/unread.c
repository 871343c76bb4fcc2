#include "daemon/server/unread.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/time.h>

#define INTERRUPT_EVERY_US 100

/* An empty packet reads like the end, but for the credentials that find no room. */
static bool receive_packet(int fd, int flags)
{
    struct msghdr header = {0};
    ssize_t size = recvmsg(fd, &header, flags | MSG_DONTWAIT);
    return size < 0 ? errno == ECONNRESET : header.msg_flags & (MSG_TRUNC | MSG_CTRUNC);
}

static void interrupt(int number)
{
    (void)number;
}

void unread_discard(int fd)
{
    shutdown(fd, SHUT_RD);
    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    if (!receive_packet(fd, MSG_PEEK))
        return;

    /* A signal cuts a lingering close short. */
    const struct timeval period = {.tv_usec = INTERRUPT_EVERY_US};
    struct sigaction action_before;
    struct itimerval timer_before;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &action_before);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, &timer_before);
    while (receive_packet(fd, 0))
        continue;
    setitimer(ITIMER_REAL, &timer_before, NULL);
    sigaction(SIGALRM, &action_before, NULL);
}
