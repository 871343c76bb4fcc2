/* Forked children, each with a link to its parent for passing numbers. Every wait has a deadline,
 * and a child never outlives its parent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int link;
};

/* The child exits with 0 when `body` returns. A failed REQUIRE or cmocka assertion ends it. */
struct child child_start(void (*body)(void *context), void *context);

/* Starts a child and requires that it succeeds. */
void child_run(void (*body)(void *context), void *context);

void child_send(struct child child, uint64_t value);
uint64_t child_receive(struct child child);

/* Each of these three reaps the child. The result is the exit status, or 128 plus the signal. */
int child_wait(struct child child);
void child_finish(struct child child); /* requires 0 */
void child_kill(struct child child);   /* requires that the child had not failed before */

/* Returns once the child is stopped. */
void child_stop(struct child child);
void child_continue(struct child child);

/* Waits until the child stops (true) or ends (false), and does not reap it. */
bool child_wait_stopped(struct child child);

/* Waits until the child sleeps in a system call. */
void child_wait_asleep(struct child child);

/* Kills and reaps whatever a failed test left running. */
void children_kill_all(void);

/* For use in the child. */
void parent_send(uint64_t value);
uint64_t parent_receive(void);
int parent_descriptor(void);
_Noreturn void wait_to_be_killed(void);

/* Zeroed memory that later children share with the caller. Release it with munmap. */
void *shared_memory(size_t size);

/* A bare fork whose child has default signal handling and dies with its parent. */
pid_t fork_bound(void);

/* Reaps a process within the deadline, with a result like child_wait's. */
int process_wait(pid_t pid);
