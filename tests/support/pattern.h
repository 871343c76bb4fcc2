/* Seeded random numbers, and contents that show any wrong byte. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any state will do as a seed. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);

/* From 1 to 2^bits, with each power of two about as likely as the next. */
size_t random_size(uint64_t *state, unsigned bits);

/* A shorter pattern of the same seed is a prefix of a longer one. */
void pattern_fill(void *bytes, size_t size, uint64_t seed);
bool pattern_matches(const void *bytes, size_t size, uint64_t seed);

bool bytes_are_all(const void *bytes, size_t size, unsigned char value);
