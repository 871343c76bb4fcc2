/* Made-up users for tests that run as root. None needs an entry in the user database. */
#pragma once

#include "tests/support/child.h"

#define OWNER_UID 61001
#define MEMBER_UID 61002    /* has TEAM_GID as its primary group */
#define ASSOCIATE_UID 61003 /* has TEAM_GID as the last of many supplementary groups */
#define STRANGER_UID 61004
#define TEAM_GID 61100

/* A number as text, for names and configuration files. */
#define QUOTED(number) QUOTED_(number)
#define QUOTED_(number) #number

struct child child_start_as(uid_t uid, void (*body)(void *context), void *context);
void child_run_as(uid_t uid, void (*body)(void *context), void *context);
