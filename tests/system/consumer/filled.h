/* Blocks with known contents, written against the installed header alone. */
#pragma once

#include <sbh.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) require(!!(condition), #condition, __LINE__)

static inline void require(int holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: not so: %s (last error: %s)\n", line, condition, sbh_last_error());
    exit(EXIT_FAILURE);
}

static inline uint64_t word_at(uint64_t seed, size_t index)
{
    return (seed << 32 | index) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline void *new_filled_block(sbh_arena *arena, size_t size, uint64_t seed)
{
    uint64_t *words = sbh_malloc(arena, size);
    REQUIRE(words);
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = word_at(seed, i);
    return words;
}

static inline void verify_and_free(sbh_arena *arena, const uint64_t *words, size_t size,
                                   uint64_t seed)
{
    REQUIRE(words);
    REQUIRE(sbh_size(arena, words) == (ssize_t)size);
    for (size_t i = 0; i < size / sizeof *words; i++)
        REQUIRE(words[i] == word_at(seed, i));
    REQUIRE(sbh_free(arena, words) == 0);
}
