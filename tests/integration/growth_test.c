/* What makes a growing heap quick must not cost memory: huge pages, long bins, and kept giants. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "proto/layout.h"
#include "tests/support/fixture.h"
#include "tests/support/raw.h"

static void **fill(sbh_arena *arena, uint64_t bytes, size_t size)
{
    void **blocks = MUST(calloc(bytes / size + 1, sizeof *blocks));
    for (size_t i = 0; i < bytes / size; i++)
        blocks[i] = new_block(arena, size, i);
    return blocks;
}

static void empty(sbh_arena *arena, void **blocks, size_t size)
{
    for (size_t i = 0; blocks[i]; i++)
        verify_and_free(arena, blocks[i], size, i);
    free(blocks);
}

TEST(pages_committed_ahead_of_growth_are_counted_and_go_back)
{
    const size_t sizes[] = {64, 1000, 3000};
    sbh_arena *arena = open_arena();
    MUST(sbh_malloc(arena, 1));
    SBHCTL_OK("trim");
    uint64_t at_first = kernel_bytes();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        void **blocks = fill(arena, 25 * MIB, sizes[i]);
        assert_true(kernel_bytes() < at_first + arena_usage(ARENA).committed_bytes + MIB / 4);
        SBHCTL_OK("check");
        empty(arena, blocks, sizes[i]);
        SBHCTL_OK("trim");
        EVENTUALLY(kernel_bytes() < at_first + MIB / 4);
    }
    sbh_close(arena);
}

TEST(sparse_blocks_among_fast_growth_stay_sparse)
{
    enum { ROUNDS = 512, DENSE = 32 << 10 };
    sbh_arena *arena = open_arena();
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < DENSE / 2048; i++)
            MUST(sbh_malloc(arena, 2048));
        MUST(sbh_malloc(arena, MIB));
    }
    assert_true(kernel_bytes() < UINT64_C(3) * ROUNDS * DENSE);
    sbh_close(arena);
}

CHILD(use_and_leave)
{
    free(fill(open_arena(), 32 * MIB, 64 * KIB));
}

TEST(a_slow_clients_huge_page_holds_nothing_up_and_is_not_lost)
{
    int fd = raw_connect();
    struct wire_message message = raw_message(WIRE_OPEN, WIRE_CALLER, ARENA);
    message.flags = SBH_CREATE;
    struct wire_packet opened = raw_call(fd, message);
    assert_int_equal(opened.fd_count, WIRE_FD_ARENA + 1);
    struct token *token = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                               opened.fds[WIRE_FD_OWN_TOKEN], 0);
    message = raw_message(WIRE_LEASE, 0, "");
    message.flags = WIRE_GROWING;
    message.body.lease.capacity = COOKIE_BYTES;
    message.body.lease.count = 1;
    token->request = message.id = 2;
    struct wire_packet leased = raw_call(fd, message);
    assert_true(leased.message.flags & WIRE_HUGE_PAGE);
    uint64_t page = round_down(((struct wire_run *)leased.tail)->offset, HUGE_PAGE_BYTES);

    SBHCTL_OK("trim");
    uint64_t before = kernel_bytes();
    child_run(use_and_leave, NULL);
    EVENTUALLY_WITHIN(5000, kernel_bytes() < before + HUGE_PAGE_BYTES + MIB);
    uint64_t wakeups = process_wakeups(service_pid(&service));
    sleep_ms(1200);
    assert_in_range(process_wakeups(service_pid(&service)) - wakeups, 0, 20); /* its ticks */
    static const char zeros[HUGE_PAGE_BYTES];
    assert_int_equal(pwrite(opened.fds[WIRE_FD_ARENA], zeros, sizeof zeros, (off_t)page),
                     sizeof zeros);
    token->request = message.id = 3;
    message.body.lease.count = 0;
    assert_int_equal(raw_call(fd, message).message.error, 0);
    SBHCTL_OK("trim");
    assert_true(kernel_bytes() < before + MIB / 4);
    munmap(token, PAGE_BYTES);
    wire_close_fds(&opened);
    close(fd);
}

/* Blocks that fill a huge page, which the kernel cannot split while `pipe` has a part of it. */
enum { PIECE_BYTES = 64 << 10, PIECES = 32 };
struct busy_page {
    char *pieces[PIECES];
    int pipe[2];
};

static struct busy_page make_busy_page(sbh_arena *arena)
{
    enum { COLLAPSE = 25 }; /* MADV_COLLAPSE, from Linux 6.1 */
    struct busy_page busy;
    for (size_t i = 0; i < PIECES; i++)
        busy.pieces[i] = new_block(arena, PIECE_BYTES - 2 * LARGE_HEADER_BYTES, i);
    char *page = busy.pieces[0] - sbh_offset(arena, busy.pieces[0]) % HUGE_PAGE_BYTES;
    assert_true(busy.pieces[PIECES - 1] < page + HUGE_PAGE_BYTES);
    bool is_huge;
    EVENTUALLY((is_huge = madvise(page, HUGE_PAGE_BYTES, COLLAPSE) == 0) || errno != EAGAIN);
    if (!is_huge) {
        sbh_close(arena);
        skip();
    }
    assert_int_equal(pipe2(busy.pipe, O_CLOEXEC), 0);
    assert_int_equal(vmsplice(busy.pipe[1], &(struct iovec){busy.pieces[0], 1}, 1, 0), 1);
    return busy;
}

static void *let_go(void *context)
{
    const struct busy_page *busy = context;
    close(busy->pipe[0]);
    close(busy->pipe[1]);
    return NULL;
}

static void free_pieces(sbh_arena *arena, const struct busy_page *busy, size_t first, size_t step)
{
    for (size_t i = first; i < PIECES; i += step)
        verify_and_free(arena, busy->pieces[i], PIECE_BYTES - 2 * LARGE_HEADER_BYTES, i);
    SBHCTL_OK("trim");
}

TEST(a_huge_page_that_cannot_be_split_goes_back_with_its_last_block)
{
    sbh_arena *arena = open_arena();
    uint64_t at_first = kernel_bytes();
    struct busy_page busy = make_busy_page(arena);
    free_pieces(arena, &busy, 1, 2);
    free_pieces(arena, &busy, 0, 2);
    let_go(&busy);
    assert_in_range(kernel_bytes(), 0, at_first + MIB / 4);
    sbh_close(arena);
}

static void *let_go_once_punched(void *context)
{
    const struct busy_page *busy = context;
    const char *last = busy->pieces[PIECES - 1] + PIECE_BYTES / 2;
    for (int64_t limit = now_ms() + DEADLINE_MS;
         (peek(last) || peek(last + 1)) && now_ms() < limit;)
        sleep_us(100);
    sleep_us(100);
    return let_go(context);
}

static bool half_goes_back_after_a_failed_split(void)
{
    sbh_arena *arena = open_arena();
    uint64_t at_first = kernel_bytes();
    struct busy_page busy = make_busy_page(arena);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, let_go_once_punched, &busy), 0);
    free_pieces(arena, &busy, PIECES / 2, 1);
    assert_int_equal(pthread_join(thread, NULL), 0);
    bool went_back = kernel_bytes() < at_first + MIB + MIB / 4;
    sbh_close(arena);
    EVENTUALLY(!arena_is_listed(ARENA));
    return went_back;
}

TEST(a_huge_page_that_was_busy_for_a_moment_is_punched_again)
{
    /* A try in which the thread is slow to let go proves nothing. */
    EVENTUALLY(half_goes_back_after_a_failed_split());
}

TEST(what_one_size_has_freed_serves_the_next_at_once)
{
    sbh_arena *arena = open_arena();
    empty(arena, fill(arena, 32 * MIB, 200), 200);
    void **blocks = fill(arena, 32 * MIB, 500);
    assert_true(arena_usage(ARENA).committed_bytes < 48 * MIB);
    empty(arena, blocks, 500);
    sbh_close(arena);
}

TEST(giant_blocks_that_crowded_an_arena_stop_being_kept)
{
    SBHCTL_OK("create", ARENA, "--limit", "1G");
    sbh_arena *arena = open_arena();
    for (int round = 0; round < 3; round++)
        for (uint64_t size = 40 * MIB; size < 400 * MIB; size += size / 3)
            free_block(arena, MUST(sbh_malloc(arena, size)));
    json_object *stats = json_find(json_member(SBHCTL_JSON("stats"), "arenas"), "name", ARENA);
    assert_true(json_number(stats, "cached_bytes") < 400 * MIB);
    sbh_close(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(pages_committed_ahead_of_growth_are_counted_and_go_back),
        WITH_DAEMON(sparse_blocks_among_fast_growth_stay_sparse),
        WITH_DAEMON(a_slow_clients_huge_page_holds_nothing_up_and_is_not_lost),
        WITH_DAEMON(a_huge_page_that_cannot_be_split_goes_back_with_its_last_block),
        WITH_DAEMON(a_huge_page_that_was_busy_for_a_moment_is_punched_again),
        WITH_DAEMON(what_one_size_has_freed_serves_the_next_at_once),
        WITH_DAEMON(giant_blocks_that_crowded_an_arena_stop_being_kept),
    };
    return RUN_TESTS(tests);
}
