/* A correct program, for tests that require a checker to say nothing. */
#pragma once

#include "tests/support/fixture.h"

static inline void exchange_a_storage(sbh_arena *from, sbh_arena *to)
{
    sbh_storage *storage = MUST(sbh_storage_create(from, 4096));
    for (int i = 0; i < 20; i++)
        pattern_fill(MUST(sbh_storage_alloc(from, storage, 1000)), 1000, 5);
    storage = MUST(sbh_take(to, MUST(sbh_give(from, storage))));
    REQUIRE(pattern_matches(MUST(sbh_storage_first(to, storage)), 1000, 5));
    free_block(to, storage);
}

static inline void exchange_a_block(sbh_arena *from, sbh_arena *to, size_t size)
{
    void *block = new_block(from, size, size);
    assert_ok(sbh_retain(from, block));
    verify_and_free(to, sbh_take(to, sbh_give(from, block)), size, size);
    assert_ok(sbh_disown(from, block));
    block = sbh_pointer(to, sbh_offset(from, block));
    assert_ok(sbh_adopt(to, block));
    block = MUST(sbh_realloc(to, block, 2 * size));
    REQUIRE(pattern_matches(block, size, size));
    pattern_fill(block, 2 * size, size);
    verify_and_free(from, sbh_take(from, sbh_give(to, block)), 2 * size, size);
}

/* Hands blocks of every tier over and leaves nothing behind. */
static inline void exchange_in_every_way(sbh_arena *from, sbh_arena *to)
{
    sbh_channel *sender = open_channel(from, "channel", 0, SBH_SEND);
    sbh_channel *receiver = open_channel(to, "channel", 0, SBH_RECEIVE);
    uint64_t seed = 1;
    for (uint64_t number = 0; number < 300; number++) {
        exchange_a_block(from, to, random_size(&seed, number % 50 ? 12 : 20));
        send_message(from, sender, number);
        REQUIRE(receive_message(to, receiver) == number);
        publish_message(from, "name", number, SBH_REPLACE);
        REQUIRE(lookup_message(to, "name") == number);
    }
    exchange_a_storage(from, to);
    assert_ok(sbh_unlink(to, "name"));
    sbh_channel_close(sender);
    sbh_channel_close(receiver);
}
