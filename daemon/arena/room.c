#include "daemon/arena/room.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/arena/sweep/sweep.h"

static enum outcome refuse_over_limit(const struct arena *arena, enum bound bound, const char *what)
{
    const char *name = arena->name.name;
    if (bound == BOUND_ARENA)
        return refuse(ENOMEM,
                      "arena '%s' has no room for %s: it uses %s of its limit of %s; see who holds "
                      "it with 'sbhctl clients', or raise the limit with 'sbhctl set'",
                      name, what, format_size(arena->charged).text,
                      format_size(arena->books->settings.limit).text);
    return refuse(ENOMEM,
                  "arena '%s' has no room for %s within the %s of %s; free some memory, or raise "
                  "that limit in the daemon's configuration",
                  name, what, bound == BOUND_USER ? "owner's user_limit" : "total_limit",
                  format_size(bound == BOUND_USER ? root->user_limit : root->total_limit).text);
}

enum outcome make_room(struct arena *arena, uint64_t *ticket, const char *what)
{
    journal_rollback();
    enum bound bound;
    arena_room(arena, &bound);
    bool asked = *ticket;
    enum outcome outcome = DONE;
    if (!asked)
        *ticket = sweep_ticket();
    for (uint32_t index = 0; index < arena_end; index++) {
        struct arena *other = arenas[index];
        if (!other || (other != arena && bound == BOUND_ARENA) ||
            (bound == BOUND_USER && other->name.owner != arena->name.owner))
            continue;
        if (!asked && other->books)
            sweep_ask_for(other, SWEEP_REVOKE, *ticket);
        if (!sweep_has_served(other, *ticket))
            outcome = WAITING;
    }
    return outcome == WAITING ? WAITING : refuse_over_limit(arena, bound, what);
}

enum outcome make_room_for_block(struct arena *arena, uint64_t *ticket, uint64_t capacity)
{
    char what[64] = "a small block";
    if (capacity > SMALL_MAX)
        (void)snprintf(what, sizeof what, "a block of %s", format_size(capacity).text);
    if (capacity > arena->books->settings.limit)
        return refuse_over_limit(arena, BOUND_ARENA, what);
    return make_room(arena, ticket, what);
}

uint64_t client_room(const struct arena *arena, uint32_t id)
{
    uint64_t limit = arena->books->settings.client_limit;
    return limit ? limit - MIN(limit, arena->books->ids[id].leased) : UINT64_MAX;
}

enum outcome make_client_room(struct arena *arena, uint64_t *ticket, uint64_t capacity)
{
    if (sweep_wait(arena, SWEEP_REVOKE, ticket) == WAITING)
        return WAITING;
    return refuse(ENOMEM,
                  "a block of %s would take this attachment past the client_limit of arena '%s', "
                  "%s; free some blocks, or raise it in the daemon's configuration",
                  format_size(capacity).text, arena->name.name,
                  format_size(arena->books->settings.client_limit).text);
}
