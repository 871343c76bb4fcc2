#include "daemon/server/command.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/log.h"

#define EXIT_NOT_FOUND 127
#define EXIT_NOT_RUNNABLE 126
#define EXIT_BY_SIGNAL 128

pid_t command_start(char **arguments, int *exit_status)
{
    /* It gets what we were started with, not what we changed for ourselves. */
    posix_spawnattr_t attributes;
    sigset_t ignored;
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t command;
    int error = posix_spawnp(&command, arguments[0], NULL, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    if (error) {
        log_line("cannot run %s: %s", printable(arguments[0]).text, strerror(error));
        *exit_status = error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
    }
    return error ? 0 : command;
}

bool command_has_ended(pid_t command, int *exit_status)
{
    int status;
    if (waitpid(command, &status, WNOHANG) != command)
        return false;
    *exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
    return true;
}
