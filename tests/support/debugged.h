/* Programs with a bug, for the debug heap to find. Each runs in a process of its own, and prints
 * the file and line of the allocation to blame. Define SBH_CALL_SITES first. */
#pragma once

#include <stdio.h>

#include "tests/support/fixture.h"

#define BLAMED(allocation) (dprintf(STDOUT_FILENO, __FILE_NAME__ ":%d", __LINE__), MUST(allocation))

static inline sbh_arena *open_debugged(void)
{
    setenv("SBH_DEBUG", "1", true);
    return open_arena();
}

/* Requires a report of this kind that names the blamed line, and returns it. */
static inline const char *report_of(void (*program)(void *), const char *kind)
{
    const struct output *output = require_success(command_capture(program, NULL));
    assert_contains(output->err, kind);
    assert_contains(output->out, ".c:");
    assert_contains(strstr(output->err, kind), output->out);
    return output->err;
}
