#include "tests/support/pattern.h"

#include <string.h>

#define ODD_STRIDE UINT64_C(0x9e3779b97f4a7c15)

uint64_t random_next(uint64_t *state)
{
    *state += ODD_STRIDE;
    uint64_t value = *state;
    for (int round = 0; round < 2; round++)
        value = (value ^ (value >> 32)) * ODD_STRIDE;
    return value ^ (value >> 32);
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    return random_next(state) % bound;
}

size_t random_size(uint64_t *state, unsigned bits)
{
    uint64_t bound = UINT64_C(2) << random_below(state, bits);
    return 1 + random_below(state, bound);
}

void pattern_fill(void *bytes, size_t size, uint64_t seed)
{
    char *at = bytes;
    uint64_t word = random_next(&seed);
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word, word += ODD_STRIDE)
        memcpy(at, &word, sizeof word);
    memcpy(at, &word, size);
}

bool pattern_matches(const void *bytes, size_t size, uint64_t seed)
{
    const char *at = bytes;
    uint64_t word = random_next(&seed);
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word, word += ODD_STRIDE) {
        uint64_t found = 0;
        memcpy(&found, at, sizeof found);
        if (found != word)
            return false;
    }
    return memcmp(at, &word, size) == 0;
}

bool bytes_are_all(const void *bytes, size_t size, unsigned char value)
{
    const unsigned char *at = bytes;
    return size == 0 || (at[0] == value && memcmp(at, at + 1, size - 1) == 0);
}
