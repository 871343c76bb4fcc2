/* What the recorder writes: a file for each process, in the directory that the variable names. */
#pragma once

#include <stdint.h>

#define TRACE_DIRECTORY_VARIABLE "SBH_BENCH_TRACES"

/* An allocation has only `allocated`, a free only `freed`, and a realloc both. The first event
 * with neither ends the trace. */
struct trace_event {
    uint64_t freed, allocated, size;
};
