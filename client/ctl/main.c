#include <locale.h>
#include <signal.h>
#include <stdio.h>

#include "client/ctl/command.h"
#include "client/ctl/fatal.h"

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* all output is UTF-8, so measure and validate it as such */
    signal(SIGPIPE, SIG_DFL);       /* end quietly on a closed pipe, whatever the parent set */
    signal(SIGXFSZ, SIG_IGN);       /* a file size limit is a write error like any other */

    struct invocation call = {0};
    parse_command_line(argc, argv, &call);
    call.remote.socket = call.socket;
    call.report = report_new(stdout, call.given & OPTION_JSON);

    int status = call.command->run(&call);

    report_finish(&call.report);
    remote_close(&call.remote);
    if (fflush(stdout) != 0 || ferror(stdout))
        die_of_errno("write", "standard output");
    return status;
}
