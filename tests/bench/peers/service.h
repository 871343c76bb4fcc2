/* The tests' private daemon, behind declarations that C++ can read. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sets $SBH_SOCKET. A supervised daemon keeps its descriptors and comes back when it is killed. */
void private_daemon_start(bool supervised);
pid_t private_daemon_pid(void);
void private_daemon_stop(void);

#ifdef __cplusplus
}
#endif
