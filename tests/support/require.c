#include "tests/support/require.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void (*failure_handler)(const char *file, int line);
static pid_t handling_thread;

void require_set_handler(void (*handler)(const char *file, int line))
{
    failure_handler = handler;
    handling_thread = gettid();
}

void require_failed(const char *file, int line, const char *format, ...)
{
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "%s:%d: failed in process %d: ", file, line, getpid());
    (void)vfprintf(stderr, format, arguments);
    (void)fprintf(stderr, " (errno: %s)\n", strerror(error));
    va_end(arguments);
    if (handling_thread == gettid())
        failure_handler(file, line);
    _exit(1);
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_us(uint64_t microseconds)
{
    struct timespec left = {(time_t)(microseconds / 1000000),
                            (long)(microseconds % 1000000) * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void sleep_ms(uint64_t milliseconds)
{
    sleep_us(milliseconds * 1000);
}

void pause_or_fail(int64_t started, int64_t limit_ms, const char *file, int line, const char *what)
{
    int64_t waited = now_ms() - started;
    if (waited > limit_ms)
        require_failed(file, line, "not true after %lld ms: %s", (long long)waited, what);
    /* Short waits end promptly, and long ones cost little. */
    sleep_us(100 + (uint64_t)(waited < 1000 ? waited : 1000) * 50);
}
