/* Whole files and scratch directories. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A short string returned by value, so that a call can stand in an argument list. */
struct path {
    char text[512];
};
struct path path_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The contents with a NUL after them, for the caller to free. `size` may be NULL. */
char *file_read(const char *path, size_t *size);
bool file_contains(const char *path, const char *text);
void file_write(const char *path, const void *bytes, size_t size);

/* A new directory that other users may enter, with a path short enough for sockets. */
struct path scratch_create(void);
void scratch_remove(const char *directory);
