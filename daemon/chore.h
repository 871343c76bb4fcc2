/* Chores: system calls that a client can keep waiting, each made on a short-lived thread.
 *
 * Whoever has a descriptor of a memory file can hold its inode lock for as long as it likes, and
 * punching a hole takes that lock. A chore's thread touches no books and no state of the loop's. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

typedef void chore_callback(void *context);

/* Starts zeroed, and can be used again once it has finished. It must not move while it runs. */
struct chore {
    chore_callback *work;   /* on the thread */
    chore_callback *finish; /* afterwards, in the loop */
    void *context;
    bool is_running; /* until just before `finish` */
    _Atomic bool has_begun, has_worked;
    char thread[32];   /* its folder in /proc, once it has begun */
    uint32_t lateness; /* the ticks that found it blocked, less those that did not */
    LIST_ENTRY(chore) in_running;
};

/* For the fuzzers, whose runs must repeat: `work` is called at once, with no thread. */
extern bool chores_work_in_place;

/* Returns a descriptor that is readable when chores_finish has something to do, or -1. */
int chores_open(void);
void chores_finish(void);
bool chores_are_running(void);

/* Cannot fail: if the kernel has no thread to give, the caller does the work. */
void chore_start(struct chore *chore, chore_callback *work, chore_callback *finish, void *context);

/* Call four times a second while anything waits for a chore. */
void chores_tick(void);

/* Whether it is running, and worth waiting for: it has not been blocked for about a second. */
bool chore_is_on_time(const struct chore *chore);

/* Forgets the lateness of one that is not running. */
void chore_forgive(struct chore *chore);
