/* What the models share. */

/* Sets a `hidden byte` of that name, which is true unless $WITHOUT names it.
 * So one verifier serves every run. check.sh finds the switches by this macro. */
#define SWITCH(fix) c_code { fix = strcmp(getenv("WITHOUT"), #fix) != 0; }

/* One compare-and-swap. Use it inside an atomic step. */
#define SWAP(word, expected, value, swapped) \
    swapped = (word == (expected)); word = (swapped -> (value) : word)

/* The daemon may be killed here, once, and then starts again from `label`. */
#define DAEMON_MAY_DIE(label) \
    if :: atomic { !daemon_was_killed -> daemon_was_killed = true; goto label } :: true fi

bool daemon_was_killed;
