/* The command of `sbhd --run`. The statuses are those that a shell would give. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns its pid; or 0, having logged why and set *exit_status. */
pid_t command_start(char **arguments, int *exit_status);

/* Reaps it if it has ended, and then sets *exit_status. */
bool command_has_ended(pid_t command, int *exit_status);
