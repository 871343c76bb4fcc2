#include "peers/service.h"

#include "tests/support/service.h"

static struct service service;

void private_daemon_start(bool supervised)
{
    service_start(&service, (struct service_options){.supervised = supervised});
}

pid_t private_daemon_pid(void)
{
    return service_pid(&service);
}

void private_daemon_stop(void)
{
    service_stop(&service);
}
