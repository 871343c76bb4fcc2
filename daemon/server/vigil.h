/* Watching an attachment that has hung up, until the kernel says that nothing maps its token.
 *
 * At a normal exit that is true at once, or a moment later. After a fork or a close_range it can
 * take any time, and inotify then tells when to ask again, so that waiting costs no CPU. */
#pragma once

#include <event2/event.h>

#include "daemon/arena/attachment.h"

/* Begins a vigil for each attachment that has no session. False if out of memory. */
bool vigils_start(struct event_base *base);

void vigil_begin(struct attachment *attachment);
void vigil_end(struct attachment *attachment);
