/* A line on stderr, if that is a terminal, that follows a slow transfer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled, shown;
    uint64_t done;
    uint64_t total; /* 0 if unknown */
    double started, next_update;
};

struct progress progress_start(uint64_t total);
void progress_advance(struct progress *progress, uint64_t bytes);

/* Erases the line. Keeps errno. */
void progress_end(struct progress *progress);
