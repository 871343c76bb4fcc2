/* Moves bytes between a file or pipe and a block. Failures are fatal, and name `path`. */
#pragma once

#include <sbh.h>

/* Reads `fd` to its end into a new block of exactly that size. */
void *copy_in(sbh_arena *arena, int fd, const char *path);

void copy_out(const char *block, size_t size, int fd, const char *path);
