/* Clients that use the real library correctly, and check every block that passes through them. */
#pragma once

#include <sbh.h>
#include <stdbool.h>

#include "tests/fuzz/input.h"

struct held {
    void *block;
    size_t size;
    bool is_storage;
};

/* Starts zeroed, and opens the arena when it has something to do. */
struct client {
    int flags;
    sbh_arena *arena;
    sbh_channel *channels[2];
    struct held held[8];
};

/* Makes any call. It may be refused, but may not lose or change a byte. */
void client_improvise(struct client *client, struct input *input);

/* Checks what it still holds, and closes. */
void client_leave(struct client *client);
