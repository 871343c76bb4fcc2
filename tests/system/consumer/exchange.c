/* exchange send|receive COUNT: one end of a transfer of COUNT blocks of 4 MiB. */
#include <string.h>
#include <unistd.h>

#include "filled.h"

enum { BLOCK_BYTES = 4 << 20, CAPACITY = 8, TIMEOUT_MS = 60000 };

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    int sending = strcmp(argv[1], "send") == 0;
    uint64_t count = strtoull(argv[2], NULL, 10);

    sbh_arena *arena = sbh_open("exchange", SBH_CREATE, NULL);
    REQUIRE(arena);
    int flags = SBH_CREATE | (sending ? SBH_SEND : SBH_RECEIVE);
    sbh_channel *channel = sbh_channel_open(arena, "blocks", CAPACITY, flags);
    REQUIRE(channel);
    for (uint64_t i = 0; i < count; i++) {
        if (sending)
            REQUIRE(sbh_send(channel, new_filled_block(arena, BLOCK_BYTES, i), TIMEOUT_MS) == 0);
        else
            verify_and_free(arena, sbh_receive(channel, TIMEOUT_MS), BLOCK_BYTES, i);
    }
    sbh_channel_close(channel);
    sbh_close(arena);
    printf("pid %d %s %lu MiB\n", getpid(), sending ? "sent" : "verified",
           count * BLOCK_BYTES >> 20);
    return 0;
}
