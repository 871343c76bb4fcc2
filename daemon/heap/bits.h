/* Bit scans. */
#pragma once

#include <stdint.h>

#define WORD_BITS UINT64_C(64)

/* The bit for `index` within its word. */
static inline uint64_t bit(uint64_t index)
{
    return UINT64_C(1) << (index % WORD_BITS);
}

static inline uint64_t bits_from(uint64_t index)
{
    return UINT64_MAX << (index % WORD_BITS);
}

static inline uint64_t bits_through(uint64_t index)
{
    return UINT64_MAX >> (WORD_BITS - 1 - index % WORD_BITS);
}

/* The bits of a bitmap's word number `word` that lie in [first, end). */
static inline uint64_t bits_between(uint64_t word, uint64_t first, uint64_t end)
{
    uint64_t start = word * WORD_BITS;
    if (first >= end || end <= start || first >= start + WORD_BITS)
        return 0;
    return (first > start ? bits_from(first) : UINT64_MAX) &
           (end < start + WORD_BITS ? bits_through(end - 1) : UINT64_MAX);
}

static inline uint64_t lowest_bit(uint64_t word)
{
    return (unsigned)__builtin_ctzll(word);
}

static inline uint64_t highest_bit(uint64_t word)
{
    return WORD_BITS - 1 - (unsigned)__builtin_clzll(word);
}

static inline uint64_t count_bits(uint64_t word)
{
    return (unsigned)__builtin_popcountll(word);
}
