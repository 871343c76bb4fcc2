/* A seeded client that uses every feature whose holds a crash cannot strand, and checks every
 * byte that it reads. Churners in one arena trade blocks through a channel and through names. */
#pragma once

#include <sbh.h>
#include <stdatomic.h>

enum { CHURN_SLOTS = 128 };

struct churn_slot {
    void *block;
    size_t size;
    uint64_t seed;
};

struct churn {
    sbh_arena *arena;
    sbh_channel *channel;
    uint64_t random;
    struct churn_slot slots[CHURN_SLOTS];
};

void churn_start(struct churn *churn, sbh_arena *arena, uint64_t seed);
void churn_steps(struct churn *churn, unsigned count);

/* Frees the churner's own blocks. */
void churn_finish(struct churn *churn);

/* Once no churner is left: frees what their channel and their names hold. */
void churn_clean_up(sbh_arena *arena);

/* The body of a child that churns in ARENA. Its context is in shared memory. */
struct churn_control {
    uint64_t seed;
    atomic_ulong rounds;
    atomic_bool stop;
};
void churn_until_stopped(void *control);

/* Waits until the child has done a whole round since this call. */
void churn_await_progress(struct churn_control *control);
