/* survivor ARENA ATTACHMENTS: keeps one of every kind of hold, and asks things of the daemon
 * without pause. On SIGTERM it verifies them all. Any failed call or wrong byte ends it with 1. */
#include <signal.h>
#include <unistd.h>

#include "tests/system/consumer/filled.h"

enum { ATTACHMENTS_MAX = 4000, SMALL = 64, LARGE = 1 << 20, QUEUED = 10 };
enum { HANDLE_SEED = ATTACHMENTS_MAX, NAME_SEED };

static volatile sig_atomic_t finished;

static void finish(int signal)
{
    finished = signal;
}

static sbh_arena *attach(const char *name)
{
    const struct sbh_options options = {.limit = 1 << 30};
    sbh_arena *arena = sbh_open(name, SBH_CREATE | SBH_TEMPORARY, &options);
    REQUIRE(arena);
    return arena;
}

static void publish(sbh_arena *arena, const char *name, uint64_t seed)
{
    void *block = new_filled_block(arena, LARGE, seed);
    REQUIRE(sbh_publish(arena, name, block, 0) == 0);
    REQUIRE(sbh_free(arena, block) == 0);
}

/* A request that took effect twice, or never, would fail with EEXIST or ENOENT. */
static void make_requests(sbh_arena *arena, const char *arena_name, uint64_t round)
{
    sbh_arena *visitor = attach(arena_name);
    publish(visitor, "passing", round);
    sbh_close(visitor);
    verify_and_free(arena, sbh_lookup(arena, "passing", 0), LARGE, round);
    REQUIRE(sbh_unlink(arena, "passing") == 0);
}

int main(int argc, char **argv)
{
    static sbh_arena *attachments[ATTACHMENTS_MAX];
    static void *held[ATTACHMENTS_MAX];
    REQUIRE(argc == 3);
    size_t count = strtoul(argv[2], NULL, 10);
    REQUIRE(count >= 1 && count <= ATTACHMENTS_MAX);
    REQUIRE(signal(SIGTERM, finish) != SIG_ERR);

    for (size_t i = 0; i < count; i++) {
        attachments[i] = attach(argv[1]);
        held[i] = new_filled_block(attachments[i], SMALL, i);
    }
    sbh_arena *arena = attachments[0];
    sbh_handle handle = sbh_give(arena, new_filled_block(arena, SMALL, HANDLE_SEED));
    publish(arena, "lasting", NAME_SEED);
    sbh_channel *channel = sbh_channel_open(arena, "queue", 0, SBH_CREATE);
    REQUIRE(handle && channel);
    for (uint64_t i = 0; i < QUEUED; i++)
        REQUIRE(sbh_send(channel, new_filled_block(arena, SMALL, i), 0) == 0);
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);

    for (uint64_t round = 0; !finished; round++)
        make_requests(arena, argv[1], round);

    for (uint64_t i = 0; i < QUEUED; i++)
        verify_and_free(arena, sbh_receive(channel, 0), SMALL, i);
    verify_and_free(arena, sbh_take(arena, handle), SMALL, HANDLE_SEED);
    for (size_t i = 0; i < count; i++) {
        verify_and_free(attachments[i], held[i], SMALL, i);
        if (i % 100 == 0)
            verify_and_free(attachments[i], sbh_lookup(attachments[i], "lasting", 0), LARGE,
                            NAME_SEED);
    }
    return 0;
}
