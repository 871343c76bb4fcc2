/* Release in two steps, as the daemon does it: blocks are freed while the pages are punched. */
#include "tests/unit/heap_fixture.h"

#define BLOCK (MIB - LARGE_HEADER_BYTES)

static struct heap_plan plan;

static uint64_t plan_from(uint64_t *from, uint64_t max_bytes)
{
    heap_plan_release(heap, from, max_bytes, true, &plan);
    journal_commit();
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan.count; i++)
        bytes += plan.ranges[i].size;
    return bytes;
}

static void finish(void)
{
    heap_finish_release(heap, &plan, &releaser);
    journal_commit();
    assert_sound();
}

static void only_planned_pages_count_as_zeros_and_only_afterwards(void **state)
{
    (void)state;
    heap_open(GIB);
    uint64_t early = large(HUGE_MIN);
    uint64_t late = large(HUGE_MIN);
    uint64_t committed = heap_usage(heap).committed;
    drop(early);
    uint64_t planned = plan_from(&(uint64_t){0}, GIB);
    assert_int_equal(planned, committed / 2);
    assert_int_equal(heap_usage(heap).committed, committed);
    assert_sound();

    drop(late);
    finish();
    assert_int_equal(heap_usage(heap).committed, committed - planned);
    bool is_committed;
    heap_page_use(heap, early, &is_committed);
    assert_false(is_committed);
    heap_page_use(heap, late, &is_committed);
    assert_true(is_committed);
    assert_true(heap_has_releasable(heap));
}

static void a_cursor_ends_a_release_that_frees_behind_it_would_prolong(void **state)
{
    (void)state;
    heap_open(GIB);
    drop(large(16 * MIB - LARGE_HEADER_BYTES));
    uint64_t from = 0;
    int plans = 0;
    for (; plan_from(&from, 2 * MIB); plans++) {
        finish();
        drop(large(BLOCK));
    }
    assert_int_equal(plans, 8);
    assert_true(heap_has_releasable(heap));
}

static void scattered_pages_take_several_plans(void **state)
{
    (void)state;
    enum { BLOCKS = 8 * HEAP_PLAN_RANGES };
    static uint64_t blocks[BLOCKS];
    heap_open(GIB);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = large(PAGE_BYTES - LARGE_HEADER_BYTES);
    for (size_t i = 0; i < BLOCKS; i += 2)
        drop(blocks[i]);
    uint64_t bytes = 0;
    for (uint64_t from = 0, more; (more = plan_from(&from, GIB)); bytes += more) {
        assert_in_range(plan.count, 1, HEAP_PLAN_RANGES);
        finish();
    }
    assert_int_equal(bytes, BLOCKS / 2 * PAGE_BYTES);
    assert_false(heap_has_releasable(heap));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(only_planned_pages_count_as_zeros_and_only_afterwards),
        HEAP_TEST(a_cursor_ends_a_release_that_frees_behind_it_would_prolong),
        HEAP_TEST(scattered_pages_take_several_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
