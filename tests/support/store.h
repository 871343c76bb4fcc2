/* A stand-in for systemd's descriptor store, as sd_notify(3) and sd_listen_fds(3) describe it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define STORE_CAPACITY 17000

struct stored {
    int fd;
    bool polled; /* dropped when it hangs up */
    char name[256];
};

struct store {
    size_t count;
    struct stored entries[STORE_CAPACITY + 1]; /* the listening socket comes first */
};

void store_add(struct store *store, int fd, const char *name, bool polled);

/* Acts on every queued message. Returns whether one of them said READY=1. */
bool store_drain(struct store *store, int notify_fd);

void store_drop_hung_up(struct store *store);

/* Between fork and exec: moves the descriptors to 3 and up, and describes them in the
 * environment. */
void store_pass_on(struct store *store);
