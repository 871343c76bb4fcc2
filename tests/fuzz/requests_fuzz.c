/* Sequences of calls and requests, from several clients at once. No byte may change, every
 * invariant must hold, and once the clients and their arenas are gone nothing may remain. */
#include "tests/fuzz/calls.h"
#include "tests/fuzz/peer.h"
#include "tests/fuzz/stage.h"

static struct client clients[] = {{0}, {0}, {.flags = SBH_DEBUG}, {.flags = SBH_RDONLY}};
static struct peer peers[2];

static void act(struct input *input)
{
    uint32_t choice = input_below(input, 32);
    if (choice < 18) {
        client_improvise(&INPUT_PICK(input, clients), input);
    } else if (choice < 26) {
        peer_improvise(&INPUT_PICK(input, peers), input);
    } else if (choice < 28) {
        client_leave(&INPUT_PICK(input, clients));
        if (choice % 2)
            stage_make_closes_kills();
    } else if (choice == 28) {
        peer_leave(&INPUT_PICK(input, peers));
    } else if (choice == 29) {
        stage_step();
    } else {
        stage_tick();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    stage_begin();
    for (struct input input = {data, size}; input.left;)
        act(&input);
    CHECK(stage_audit());
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        client_leave(&clients[i]);
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        peer_leave(&peers[i]);
    CHECK(stage_audit());
    stage_end();
    return 0;
}
