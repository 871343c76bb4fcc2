/* Who may do what with an arena, and creating, changing and destroying arenas on request. */
#pragma once

#include <sys/types.h>

#include "daemon/arena/arena.h"
#include "daemon/config.h"

/* As the kernel reported them when the peer connected. */
struct credentials {
    uint32_t uid, gid, pid;
    gid_t *groups;
    size_t group_count;
};

enum right {
    RIGHT_SEE, /* its settings and totals: whoever may read it, or owns it and so could */
    RIGHT_READ,
    RIGHT_WRITE,
    RIGHT_OWN,
};

bool has_right(const struct credentials *who, const struct arena *arena, enum right right);

/* The arena's name, with WIRE_CALLER made a uid. */
struct wire_arena_name name_for(const struct credentials *who, const struct wire_message *request);

enum outcome admin_find(const struct credentials *who, const struct wire_message *request,
                        enum right right, struct arena **found);

/* Waits until what those who have ended held is reclaimed, and `work` is done. */
enum outcome admin_settle(struct arena *arena, uint32_t work, uint64_t *ticket);

/* Finds or creates the arena of a WIRE_OPEN. See arena_create about *created. */
enum outcome admin_open(const struct credentials *who, const struct wire_message *request,
                        uint64_t *ticket, struct arena **opened, bool *created);

enum outcome admin_create(const struct credentials *who, const struct wire_message *request,
                          uint64_t *ticket);
enum outcome admin_set(const struct credentials *who, const struct wire_message *request,
                       struct arena *arena);

/* After the commit, call admin_announce_destruction. */
enum outcome admin_destroy(struct arena *arena, bool force, uint64_t *ticket);
void admin_announce_destruction(struct arena *arena);

/* Sets the limits, and creates or changes the configured arenas. Commits. */
void admin_configure(const struct config *config);
