#pragma once

#include "client/ctl/remote.h"
#include "client/ctl/report.h"

/* An arena's channels by name, and the row of one, which `channels` and `top` share. */
int collect_channels(struct remote *remote, const struct wire_arena_name *arena,
                     struct records *channels);
void report_channel(struct report *report, const void *record);
