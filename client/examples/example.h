/* What the examples have in common: stopping at the first failure, and child processes. */
#pragma once

#include <err.h>
#include <sbh.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* For the result of a library call. */
static inline void check(bool succeeded)
{
    if (!succeeded)
        errx(1, "%s", sbh_last_error());
}

/* For the example's own result. */
static inline void expect(bool holds, const char *claim)
{
    if (!holds)
        errx(1, "it is not true that %s", claim);
}

/* The child shares the arena's mapping, and is an attachment of its own that holds nothing. */
static inline pid_t spawn(void (*work)(sbh_arena *arena, int index), sbh_arena *arena, int index)
{
    (void)fflush(stdout);
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child > 0)
        return child;
    work(arena, index);
    sbh_close(arena);
    exit(0);
}

static inline int wait_status(pid_t child)
{
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        err(1, "waitpid");
    return status;
}

static inline void join(pid_t child)
{
    expect(wait_status(child) == 0, "every child succeeded");
}
