/* Shell scripts beside a test's daemon, and assertions about what a command printed. */
#pragma once

#include "tests/support/fixture.h"

/* Runs a bash script in the scratch directory, with sbhctl on the PATH. */
#define SHELL(script)                                                                              \
    RUN("bash", "-c", "set -o pipefail; PATH=${0%/*}:$PATH; cd \"$1\" && eval \"$2\"",             \
        SBHCTL_PATH, service.directory.text, (script))
#define SHELL_OK(script) require_success(SHELL(script))

/* The run must end with this status, nothing on stdout, and `cause` on stderr. */
#define assert_refused(run, expected_status, cause)                                                \
    do {                                                                                           \
        const struct output *output_ = (run);                                                      \
        assert_contains(output_->err, (cause));                                                    \
        assert_int_equal(output_->status, (expected_status));                                      \
        assert_string_equal(output_->out, "");                                                     \
    } while (0)

#define assert_prints(run, part)                                                                   \
    do {                                                                                           \
        const struct output *output_ = (run);                                                      \
        assert_contains(output_->out, (part));                                                     \
    } while (0)
