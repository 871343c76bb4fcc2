/* A wait is a series of library calls. Between them signal handlers run and a closed channel is
 * noticed, even if the signal went to another thread or came just before the sleep began. */
#pragma once

#include "errors.h"

#define WAIT_SLICE_MS 250

struct timeout {
    double seconds;  /* INFINITY waits for ever */
    double deadline; /* 0 until the first failure, so that success never reads the clock */
    int slice_ms;    /* the timeout for the next library call; at first 0 */
};

/* Seconds, or None for ever. */
bool py_timeout_parse(PyObject *value, double default_seconds, struct timeout *timeout);

/* After a failed call: whether to try again. `not_yet` is the errno of a call that timed out. */
bool py_timeout_retry(struct timeout *timeout, int not_yet);
