/* Limits on counts, and one user at every limit at once. */
#include <sys/resource.h>

#include "tests/support/fixture.h"
#include "tests/support/sockets.h"
#include "tests/support/users.h"

enum { ARENAS_MAX = 256, ATTACHMENTS_MAX = 4000, CONNECTIONS = 6000, DESCRIPTORS_NEEDED = 17500 };

#define SMALL_ARENA (&(struct sbh_options){.limit = 4 * MIB})

static void raise_descriptor_limit_or_skip(void)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (limit.rlim_max < DESCRIPTORS_NEEDED) {
        print_message("needs %d descriptors\n", DESCRIPTORS_NEEDED);
        skip();
    }
    limit.rlim_cur = limit.rlim_max;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static sbh_arena *create_numbered(int number)
{
    return sbh_open(path_format("arena-%d", number).text, SBH_CREATE, SMALL_ARENA);
}

CHILD(create_all_arenas)
{
    sbh_arena *last = NULL;
    for (int number = 0; number < ARENAS_MAX; number++)
        last = MUST(create_numbered(number));
    assert_fails(create_numbered(ARENAS_MAX), ENOMEM);
    assert_contains(sbh_last_error(), "256");
    sbh_close(last);
    MUST(create_numbered(ARENAS_MAX));
}

TEST(a_user_has_256_arenas)
{
    child_run(create_all_arenas, NULL);
}

/* The daemon paces itself when its store is large, so a child shows that it is still at work. */
static void show_progress(uint64_t count)
{
    if (count % 100 == 0)
        parent_send(0);
}

static uint64_t await_result(struct child child)
{
    uint64_t result = 0;
    while (!result)
        result = child_receive(child);
    return result;
}

static uint64_t attach_all(void)
{
    uint64_t count = 0;
    while (create_numbered(0))
        show_progress(++count);
    assert_int_equal(errno, ENOMEM);
    assert_contains(sbh_last_error(), "attachments");
    return count;
}

CHILD(attach_until_refused)
{
    parent_send(attach_all());
    wait_to_be_killed();
}

CHILD(attach_and_allocate)
{
    sbh_arena *arena = open_arena();
    verify_and_free(arena, new_block(arena, 8 * MIB, 1), 8 * MIB, 1);
    sbh_channel *channel = open_channel(arena, "channel", 0, 0);
    assert_true(sbh_channel_fd(channel) >= 0);
    send_message(arena, channel, 1);
    assert_int_equal(receive_message(arena, channel), 1);
}

TEST(there_are_4000_attachments_and_one_user_cannot_take_the_last_quarter)
{
    skip_unless_root();
    raise_descriptor_limit_or_skip();
    struct child first = child_start_as(OWNER_UID, attach_until_refused, NULL);
    assert_int_equal(await_result(first), ATTACHMENTS_MAX * 3 / 4);
    struct child second = child_start_as(MEMBER_UID, attach_until_refused, NULL);
    assert_int_equal(await_result(second), ATTACHMENTS_MAX / 4);
    service_restart(&service, SIGKILL);
    assert_int_equal(arena_usage("arena-0").clients % (ATTACHMENTS_MAX / 4), 0);
    child_kill(second);
    child_run_as(STRANGER_UID, attach_and_allocate, NULL);
}

CHILD(take_everything)
{
    static sbh_arena *arenas[ARENAS_MAX];
    for (int number = 0; number < ARENAS_MAX; number++)
        arenas[number] = MUST(create_numbered(number));
    attach_all();
    for (int number = 0;; number++) {
        sbh_channel *channel =
            sbh_channel_open(arenas[number % ARENAS_MAX], "channel", 1, SBH_CREATE);
        if (!channel || sbh_channel_fd(channel) < 0)
            break;
        show_progress((uint64_t)number);
    }
    for (int number = 0; number < ARENAS_MAX; number++)
        while (sbh_malloc(arenas[number], 500 * KIB))
            continue;
    assert_contains(sbh_last_error(), "user_limit");
    parent_send(1);
    wait_to_be_killed();
}

CHILD(connect_and_say_nothing)
{
    for (uint64_t count = 0; count < CONNECTIONS; count++) {
        REQUIRE(socket_connect(service.socket.text) >= 0);
        show_progress(count);
    }
    parent_send(1);
    wait_to_be_killed();
}

TEST(one_user_at_every_limit_does_not_stop_another)
{
    skip_unless_root();
    raise_descriptor_limit_or_skip();
    await_result(child_start_as(OWNER_UID, take_everything, NULL));
    await_result(child_start_as(OWNER_UID, connect_and_say_nothing, NULL));
    child_run_as(STRANGER_UID, attach_and_allocate, NULL);
    service_restart(&service, SIGKILL);
    child_run_as(STRANGER_UID, attach_and_allocate, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(a_user_has_256_arenas),
        WITH_SUPERVISOR(there_are_4000_attachments_and_one_user_cannot_take_the_last_quarter),
        WITH_OPTIONS(one_user_at_every_limit_does_not_stop_another, .supervised = true,
                     .config = "[daemon]\nuser_limit = 256M\ntotal_limit = 384M\n"),
    };
    return RUN_TESTS(tests);
}
