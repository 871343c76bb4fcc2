#include "daemon/chore.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/log.h"
#include "proto/geometry.h"

#define STACK_BYTES (256 * KIB)
#define LATENESS_MAX 4

bool chores_work_in_place;

static int bell = -1; /* never closed, since a thread may be about to ring it */
static LIST_HEAD(, chore) running;

int chores_open(void)
{
    return bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void chores_finish(void)
{
    eventfd_t rings;
    eventfd_read(bell, &rings);
    /* A `finish` may free its own chore, or start it again, which puts it behind us. */
    for (struct chore *chore = LIST_FIRST(&running), *next; chore; chore = next) {
        next = LIST_NEXT(chore, in_running);
        if (!chore->has_worked)
            continue;
        LIST_REMOVE(chore, in_running);
        chore->is_running = false;
        chore->finish(chore->context);
    }
}

bool chores_are_running(void)
{
    return !LIST_EMPTY(&running);
}

static void *run(void *context)
{
    struct chore *chore = context;
    ssize_t size = readlink("/proc/thread-self", chore->thread, sizeof chore->thread - 1);
    chore->thread[MAX(size, 0)] = '\0';
    chore->has_begun = true;
    chore->work(chore->context);
    /* Hands the chore back to chores_finish, which may free it. */
    chore->has_worked = true;
    eventfd_write(bell, 1);
    return NULL;
}

static bool start_thread(struct chore *chore)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Signals are for the loop, and a thread starts with its creator's mask. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run, chore);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        log_limited("cannot start a thread (%s), so requests wait while memory is returned; check "
                    "TasksMax and RLIMIT_NPROC",
                    strerror(error));
    return !error;
}

void chore_start(struct chore *chore, chore_callback *work, chore_callback *finish, void *context)
{
    chore->work = work;
    chore->finish = finish;
    chore->context = context;
    chore->is_running = true;
    chore->has_begun = chore->has_worked = false;
    LIST_INSERT_HEAD(&running, chore, in_running);
    if (chores_work_in_place || !start_thread(chore))
        run(chore);
}

/* Time alone cannot tell: a daemon that is paused or short of CPU must not give up on its pages. */
static bool is_blocked(const struct chore *chore)
{
    if (!chore->has_begun)
        return false;
    char text[64];
    (void)snprintf(text, sizeof text, "/proc/%s/stat", chore->thread);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return !chore->has_worked;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[MAX(size, 0)] = '\0';
    return strstr(text, ") D ");
}

void chores_tick(void)
{
    struct chore *chore;
    LIST_FOREACH (chore, &running, in_running) {
        if (is_blocked(chore))
            chore->lateness += chore->lateness < LATENESS_MAX;
        else
            chore->lateness -= chore->lateness > 0;
    }
}

bool chore_is_on_time(const struct chore *chore)
{
    return chore->is_running && (chore->has_worked || chore->lateness < LATENESS_MAX);
}

void chore_forgive(struct chore *chore)
{
    chore->lateness = 0;
}
