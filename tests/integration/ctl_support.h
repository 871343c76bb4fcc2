/* What the tests of sbhctl share. */
#pragma once

#include "tests/support/fixture.h"

/* Runs a bash script in the scratch directory, with sbhctl on the PATH. */
#define SHELL(script)                                                                              \
    RUN("bash", "-c", "set -o pipefail; PATH=${0%/*}:$PATH; cd \"$1\" && eval \"$2\"",             \
        SBHCTL_PATH, service.directory.text, (script))
#define SHELL_OK(script) require_success(SHELL(script))

/* The run must end with this status, nothing on stdout, and `cause` on stderr. */
#define assert_refused(run, expected_status, cause)                                                \
    do {                                                                                           \
        const struct output *output_ = (run);                                                      \
        assert_contains(output_->err, (cause));                                                    \
        assert_int_equal(output_->status, (expected_status));                                      \
        assert_string_equal(output_->out, "");                                                     \
    } while (0)

#define assert_prints(run, part)                                                                   \
    do {                                                                                           \
        const struct output *output_ = (run);                                                      \
        assert_contains(output_->out, (part));                                                     \
    } while (0)

static inline size_t json_count(json_object *object, const char *key)
{
    return json_object_array_length(json_member(object, key));
}

static inline json_object *json_item(json_object *object, const char *key, size_t index)
{
    REQUIRE(index < json_count(object, key));
    return json_object_array_get_idx(json_member(object, key), index);
}

/* The row of list `key` whose `column` reads as `value`. */
static inline json_object *json_row(json_object *object, const char *key, const char *column,
                                    const char *value)
{
    json_object *row = json_find(json_member(object, key), column, value);
    if (!row)
        FAIL("no %s of %s in %s", column, value, json_object_to_json_string(object));
    return row;
}

/* Stray accesses that AddressSanitizer must not catch first. A second poke undoes the first. */
__attribute__((no_sanitize_address)) static inline void poke(volatile char *byte)
{
    *byte = (char)~*byte;
}

__attribute__((no_sanitize_address)) static inline unsigned char peek(const volatile char *byte)
{
    return (unsigned char)*byte;
}

/* Allocates until nothing fits, in ever smaller sizes. */
static inline void fill_arena(sbh_arena *arena)
{
    for (size_t size = MIB; size >= 16; size /= 4) {
        while (sbh_malloc(arena, size))
            continue;
        REQUIRE(errno == ENOMEM);
    }
}
