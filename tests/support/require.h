/* Checks that work anywhere: in a cmocka test, in a forked child, in a thread or in a benchmark. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How long anything may take before it counts as hung. Generous: it is no measure of speed. */
#define DEADLINE_MS 20000

#define REQUIRE(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define FAIL(...) require_failed(__FILE__, __LINE__, __VA_ARGS__)

/* Polls until the condition holds. */
#define EVENTUALLY_WITHIN(milliseconds, condition)                                                 \
    for (int64_t started_ = now_ms(); !(condition);)                                               \
    pause_or_fail(started_, (milliseconds), __FILE__, __LINE__, #condition)
#define EVENTUALLY(condition) EVENTUALLY_WITHIN(DEADLINE_MS, condition)

/* Prints the message and errno, then calls this thread's handler or else exits with status 1. */
_Noreturn void require_failed(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The handler must not return. Other threads and forked children do not inherit it. */
void require_set_handler(void (*handler)(const char *file, int line));

int64_t now_ms(void);
void sleep_us(uint64_t microseconds);
void sleep_ms(uint64_t milliseconds);
void pause_or_fail(int64_t started, int64_t limit_ms, const char *file, int line, const char *what);
