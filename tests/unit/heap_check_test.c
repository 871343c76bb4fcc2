/* The checker must notice a flipped bit in any part of the books. */
#include "daemon/heap/summary.h"
#include "tests/unit/heap_fixture.h"

/* Zone 0 is a region and zone 1 has extents and holes; a huge block reaches past zone 8. */
static int populate(void **state)
{
    (void)state;
    heap_open(GIB);
    uint64_t offsets[400];
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        offsets[i] = i < 300 ? small(random_small_size()) : large(KIB * (1 + random_below(9)));
    large(9 * MIB);
    for (size_t i = 0; i < COUNT_OF(offsets); i += 3)
        drop(offsets[i]);
    assert_sound();
    return 0;
}

static void assert_noticed(void *start, size_t size)
{
    unsigned char *bytes = start;
    for (size_t i = 0; i < size; i++) {
        unsigned char flip = (unsigned char)bit(random_below(8));
        bytes[i] ^= flip;
        if (!strstr(heap_fault(), "at offset 0x"))
            fail_msg("missed damage to byte %zu of %zu", i, size);
        bytes[i] ^= flip;
    }
    assert_sound();
}

#define ASSERT_NOTICED(field) assert_noticed(&(field), sizeof(field))

static void damage_to_the_header(void **state)
{
    (void)state;
    ASSERT_NOTICED(heap->size);
    ASSERT_NOTICED(heap->brk);
    ASSERT_NOTICED(heap->zone_count);
    ASSERT_NOTICED(heap->height);
    ASSERT_NOTICED(heap->zone_books_at);
    ASSERT_NOTICED(heap->spare_group);
    assert_noticed(heap->districts, offsetof(struct district, zones));
}

static void damage_to_the_table(void **state)
{
    (void)state;
    for (uint64_t zone = 0; zone < 4; zone++) {
        struct zone *entry = zone_entry(heap, zone);
        assert_noticed(entry, offsetof(struct zone, own));
        ASSERT_NOTICED(entry->own.words[SUMMARY_FLAGS]);
        ASSERT_NOTICED(entry->own.fit);
        ASSERT_NOTICED(entry->committed);
        ASSERT_NOTICED(entry->waiting);
    }
    ASSERT_NOTICED(*summary_node(heap, 1, 1));
    ASSERT_NOTICED(*summary_root(heap));
}

static void damage_to_a_region(void **state)
{
    (void)state;
    struct zone_books *books = zone_books(heap, 0);
    ASSERT_NOTICED(books->region);
    assert_noticed(books->pages, PAGE_BYTES);
}

static void damage_to_extents(void **state)
{
    (void)state;
    ASSERT_NOTICED(zone_books(heap, 1)->leaf_fits);
    ASSERT_NOTICED(zone_books(heap, 1)->boundaries);
}

static void a_fault_names_its_place(void **state)
{
    (void)state;
    zone_books(heap, 0)->region.blocks[1]++;
    assert_string_equal(heap_fault(),
                        "a group's count does not match its blocks, at offset 0x408000");
}

#define DAMAGE_TEST(name) cmocka_unit_test_setup_teardown(name, populate, heap_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAMAGE_TEST(damage_to_the_header),    DAMAGE_TEST(damage_to_the_table),
        DAMAGE_TEST(damage_to_a_region),      DAMAGE_TEST(damage_to_extents),
        DAMAGE_TEST(a_fault_names_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
