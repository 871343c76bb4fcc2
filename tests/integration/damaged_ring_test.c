/* A ring that a writer has scribbled over gives errors, never a crash or a spin. */
#include "proto/ring.h"
#include "tests/support/fixture.h"
#include "tests/support/raw.h"

enum { CAPACITY = 8 };

/* A channel that is the first thing in its arena is the only block there. */
static uint64_t find_ring(void)
{
    int fd = raw_connect();
    struct wire_packet reply = raw_call(fd, raw_message(WIRE_LIST_BLOCKS, WIRE_CALLER, ARENA));
    close(fd);
    const struct wire_block *block = MUST(wire_next_record(&reply, NULL));
    assert_int_equal(block->use, WIRE_USE_INTERNAL);
    return block->offset;
}

static void use_damaged(sbh_arena *arena, sbh_channel *channel, unsigned *errors)
{
    for (int i = 0; i < 2 * CAPACITY; i++) {
        void *message = new_message(arena, 1);
        if (sbh_send(channel, message, 0) != 0) {
            *errors += errno != EAGAIN;
            assert_int_equal(consume_message(arena, message), 1);
        }
        message = sbh_receive(channel, 0);
        if (message)
            assert_int_equal(consume_message(arena, message), 1);
    }
}

TEST(a_damaged_ring_gives_an_error)
{
    unsigned errors = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        sbh_arena *arena = open_limited(16 * MIB);
        sbh_channel *channel =
            open_channel(arena, "channel", CAPACITY, seed % 2 ? SBH_DROP_OLDEST : 0);
        struct ring_memory *ring = sbh_pointer(arena, find_ring());
        for (uint64_t queued = seed % CAPACITY; queued > 0; queued--)
            send_message(arena, channel, 1);
        uint64_t random = seed;
        uint64_t *words[] = {&ring->head, &ring->tail, &ring->slots[seed % CAPACITY], ring->slots};
        uint64_t *word = words[random_below(&random, COUNT_OF(words))];
        *word = seed % 3 ? *word + random_size(&random, 40) : random_next(&random);
        if (seed % 10 == 0)
            pattern_fill(ring, sizeof *ring + CAPACITY * sizeof ring->slots[0], seed);

        use_damaged(arena, channel, &errors);
        SBHCTL_OK("drain", ARENA, "channel");
        SBHCTL_OK("destroy", ARENA, "--force");
        sbh_close(arena);
    }
    assert_true(errors > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(a_damaged_ring_gives_an_error),
    };
    return RUN_TESTS(tests);
}
