/* sbhctl runs one command, so a failure ends it: a line on stderr and exit status 1. */
#pragma once

#include <stddef.h>

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

/* Dies with the library's or the daemon's own sentence. */
__attribute__((noreturn)) void die_of_last_error(void);

/* Dies with "cannot VERB PATH: " and the meaning of errno. */
__attribute__((noreturn)) void die_of_errno(const char *verb, const char *path);

/* Returns what an allocator returned, unless that is NULL. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* Makes room for one more after the `count` items of an array that only this function grows. */
__attribute__((returns_nonnull)) void *grown(void *array, size_t count, size_t item_size);
