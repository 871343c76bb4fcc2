/* An LD_PRELOAD library that records a program's calls to glibc's allocator. Events go straight to
 * a mapped file, so none is lost however the program ends. */
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/event.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_EVENTS = 4 << 20 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static struct trace_event *events;
static atomic_size_t event_count;

__attribute__((constructor)) static void start_recording(void)
{
    const size_t size = MAX_EVENTS * sizeof *events;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", getenv(TRACE_DIRECTORY_VARIABLE), getpid());
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    void *mapped = MAP_FAILED;
    if (file >= 0 && ftruncate(file, (off_t)size) == 0)
        mapped = mmap(NULL, size, PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) {
        perror(path);
        _exit(EXIT_FAILURE);
    }
    close(file);
    events = mapped;
}

static void *record(uintptr_t freed, void *allocated, size_t size)
{
    if (events && (freed || allocated)) {
        size_t index = event_count++;
        if (index < MAX_EVENTS)
            events[index] = (struct trace_event){freed, (uintptr_t)allocated, size};
    }
    return allocated;
}

EXPORTED void *malloc(size_t size)
{
    return record(0, __libc_malloc(size), size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    return record(0, __libc_calloc(nmemb, size), nmemb * size);
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    void *resized = __libc_realloc(ptr, size);
    return resized || size == 0 ? record((uintptr_t)ptr, resized, size) : NULL;
}

EXPORTED void free(void *ptr)
{
    record((uintptr_t)ptr, NULL, 0);
    __libc_free(ptr);
}
