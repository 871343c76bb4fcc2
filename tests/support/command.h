/* Runs a program to its end and keeps what it printed. */
#pragma once

#include <stddef.h>

struct output {
    int status; /* the exit status, or 128 plus the signal */
    char *out;  /* both end with a NUL */
    char *err;
    size_t out_size;
};

/* Searches $PATH. Standard input is a file that holds `input`. The result is valid until the
 * next run. */
const struct output *command_run(const char *const argv[], const void *input, size_t input_size);

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RUN(...) command_run(ARGV(__VA_ARGS__), "", 0)

/* Runs a function in a child instead of a program. */
const struct output *command_capture(void (*body)(void *context), void *context);

/* Replaces this process with the program whose argument vector is `argv`. */
_Noreturn void command_exec(void *argv);

/* Returns `output`, or shows it and fails if the status is not 0. */
const struct output *require_success(const struct output *output);

size_t count_occurrences(const char *text, const char *part);
