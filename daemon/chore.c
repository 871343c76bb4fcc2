#include "daemon/chore.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "daemon/log.h"
#include "proto/futex.h"
#include "proto/geometry.h"

#define STACK_BYTES (256 * KIB)
#define STEP_ALLOWANCE (20 * MILLISECOND)
#define LATENESS_MAX SECOND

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
    chore->work(chore->context);
    chore_note_step(chore);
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
    chore->has_worked = false;
    chore->step_began = now_ns();
    LIST_INSERT_HEAD(&running, chore, in_running);
    if (chores_work_in_place || !start_thread(chore))
        run(chore);
}

void chore_note_step(struct chore *chore)
{
    int64_t now = now_ns();
    int64_t took = now - atomic_exchange(&chore->step_began, now);
    chore->lateness += MAX(took - STEP_ALLOWANCE, INT64_C(0));
}

bool chore_is_on_time(const struct chore *chore)
{
    return chore->is_running &&
           (chore->has_worked || chore->lateness + now_ns() - chore->step_began < LATENESS_MAX);
}

void chore_forgive(struct chore *chore)
{
    chore->lateness = 0;
}
