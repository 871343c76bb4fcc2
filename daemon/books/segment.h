/* A segment: a sealed, sparse memfd, mapped whole. Arenas, books and tokens are segments. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct segment {
    int fd;
    char *base; /* NULL if there is none */
    uint64_t size;
};

/* Both fail with errno set and nothing left open. The second takes over `fd`. */
bool segment_create(struct segment *segment, const char *label, uint64_t size);
bool segment_adopt(struct segment *segment, int fd);

/* Leaves the descriptor to the caller, who may have stored it. */
void segment_unmap(struct segment *segment);

/* A new open file description, with its own access mode and locks; or -1. */
int segment_reopen(const struct segment *segment, int access);

/* The path by which this process reaches the file. */
struct segment_path {
    char text[32];
};
struct segment_path segment_path(const struct segment *segment);

/* Makes a range read as zeros, and gives its whole pages back to the OS. */
void segment_punch(const struct segment *segment, uint64_t offset, uint64_t size);

/* Punches one slice of what is left at or after *cursor. False once nothing is. */
bool segment_empty_some(const struct segment *segment, uint64_t *cursor);

/* The most that is punched at once: about half a millisecond's work. */
#define PUNCH_SLICE (UINT64_C(2) << 20)
