#include "tests/support/store.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/files.h"
#include "tests/support/require.h"

enum { FIRST_PASSED_FD = 3, MESSAGE_FDS_MAX = 253 };

struct notice {
    bool ready, add, remove, unpolled;
    const char *name;
};

void store_add(struct store *store, int fd, const char *name, bool polled)
{
    /* systemd would drop the descriptor in silence, so the daemon must never come to this. */
    if (store->count > STORE_CAPACITY)
        FAIL("the descriptor store overflows");
    struct stored *entry = &store->entries[store->count++];
    *entry = (struct stored){.fd = fd, .polled = polled};
    REQUIRE(snprintf(entry->name, sizeof entry->name, "%s", name) < (int)sizeof entry->name);
}

/* Like systemd, the store promises no order. */
static void drop_entry(struct store *store, size_t index)
{
    close(store->entries[index].fd);
    store->entries[index] = store->entries[--store->count];
}

static void drop_named(struct store *store, const char *name)
{
    for (size_t i = store->count - 1; i > 0; i--)
        if (strcmp(store->entries[i].name, name) == 0)
            drop_entry(store, i);
}

void store_drop_hung_up(struct store *store)
{
    for (size_t i = store->count - 1; i > 0; i--) {
        struct pollfd entry = {.fd = store->entries[i].fd};
        if (store->entries[i].polled && poll(&entry, 1, 0) == 1)
            drop_entry(store, i);
    }
}

static struct notice parse_notice(char *text)
{
    struct notice notice = {.name = "stored"};
    for (char *line = strsep(&text, "\n"); line; line = strsep(&text, "\n")) {
        notice.ready |= strcmp(line, "READY=1") == 0;
        notice.add |= strcmp(line, "FDSTORE=1") == 0;
        notice.remove |= strcmp(line, "FDSTOREREMOVE=1") == 0;
        notice.unpolled |= strcmp(line, "FDPOLL=0") == 0;
        if (strncmp(line, "FDNAME=", strlen("FDNAME=")) == 0)
            notice.name = line + strlen("FDNAME=");
    }
    return notice;
}

static void take_descriptors(struct store *store, struct notice notice, struct cmsghdr *rights)
{
    size_t count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    for (size_t i = 0; i < count; i++) {
        int fd = -1;
        memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
        if (notice.add && !notice.remove)
            store_add(store, fd, notice.name, !notice.unpolled);
        else
            close(fd);
    }
}

bool store_drain(struct store *store, int notify_fd)
{
    for (bool ready = false;;) {
        char text[4096];
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
        struct iovec part = {text, sizeof text - 1};
        struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        ssize_t length = recvmsg(notify_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (length < 0)
            return ready;
        REQUIRE(!(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)));
        text[length] = '\0';
        struct notice notice = parse_notice(text);
        ready |= notice.ready;
        if (notice.remove)
            drop_named(store, notice.name);
        take_descriptors(store, notice, CMSG_FIRSTHDR(&message));
    }
}

static int compare_descriptors(const void *left, const void *right)
{
    return ((const struct stored *)left)->fd - ((const struct stored *)right)->fd;
}

void store_pass_on(struct store *store)
{
    /* In rising order, each descriptor moves down and overwrites none that is still to move. */
    qsort(store->entries, store->count, sizeof store->entries[0], compare_descriptors);
    char *names = NULL;
    size_t names_size = 0;
    FILE *list = open_memstream(&names, &names_size);
    REQUIRE(list);
    for (size_t i = 0; i < store->count; i++) {
        int target = FIRST_PASSED_FD + (int)i;
        REQUIRE(dup2(store->entries[i].fd, target) == target);
        REQUIRE(fcntl(target, F_SETFD, 0) == 0);
        REQUIRE(fprintf(list, "%s%s", i ? ":" : "", store->entries[i].name) > 0);
    }
    REQUIRE(fclose(list) == 0);
    setenv("LISTEN_FDNAMES", names, 1);
    setenv("LISTEN_FDS", path_format("%zu", store->count).text, 1);
    setenv("LISTEN_PID", path_format("%d", getpid()).text, 1);
    setenv("FDSTORE", path_format("%d", STORE_CAPACITY).text, 1);
    free(names);
}
