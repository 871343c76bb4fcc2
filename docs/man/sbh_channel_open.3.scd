sbh_channel_open(3)

# NAME

sbh_channel_open, sbh_send, sbh_receive, sbh_channel_fd, sbh_channel_close - pass shared blocks through a queue

# SYNOPSIS

```
#include <sbh.h>

sbh_channel *sbh_channel_open(sbh_arena *arena, const char *name,
                              size_t capacity, int flags);
int sbh_send(sbh_channel *channel, const void *block, int timeout_ms);
void *sbh_receive(sbh_channel *channel, int timeout_ms);
int sbh_channel_fd(sbh_channel *channel);
void sbh_channel_close(sbh_channel *channel);
```

# DESCRIPTION

A channel is a bounded FIFO of blocks, for any number of senders and receivers.
Each block is received once. A channel lives while it is open or holds a block,
so either side may restart.

*sbh_channel_open*() opens one end. _capacity_ counts blocks; 0 accepts any, and
means 64 on creation. _flags_ is 0 or any of:

*SBH_CREATE*, *SBH_EXCL*
	Make the channel if it is missing; with both, fail if it is not.

*SBH_SEND*, *SBH_RECEIVE*
	This end only sends, or only receives. With neither it does both, or in a
	read-only attachment it receives.

*SBH_DROP_OLDEST*
	A send to a full channel does not wait: it drops the oldest block, which
	*sbhctl channels* counts.

*SBH_EOF*
	Report when the other side has come and gone: it has had an end, and has none
	now. An end that goes both ways counts as a sender and as a receiver to the
	others, so open each end one way.

*SBH_ALLOW_READERS*
	On creation: read-only attachments may receive. Each such receive asks the
	daemon.

*sbh_send*() moves one of the caller's holds into the channel, waiting up to
_timeout_ms_ for room. If it fails, the caller still has the hold.
*sbh_receive*() moves the oldest hold out to the caller, waiting up to
_timeout_ms_ for one. A wait spins for some microseconds, may yield its core
on a busy channel, and then sleeps.

*sbh_channel_fd*() gives a descriptor for *poll*(2) or *epoll*(7) that is
readable when a receive may succeed or end. It stays so until a receive gives
*EAGAIN*. The channel owns it: do not read or close it. A forked child must ask
for its own. The first time that an end wakes a descriptor, it asks the daemon
for the means, and waits up to 20 ms for that, whatever its timeout and flags.

*sbh_channel_close*() closes and frees an end, and leaves queued blocks in the
channel. No other thread may be using the end. NULL is ignored.

# RETURN VALUE

*sbh_channel_open*() returns the end, and *sbh_receive*() the block, or NULL.
*sbh_send*() returns 0, and *sbh_channel_fd*() the descriptor, or -1.

# ERRORS

Besides those in *sbh*(7):

*EACCES*
	The attachment is read-only, and the channel does not allow readers.

*EAGAIN*
	The channel is still full, or empty, when the timeout ends.

*EBADF*
	The end was opened for the other direction. The descriptor is for receivers.

*ECONNABORTED*
	Under *SBH_EOF*: the channel is empty, every sender has left, and one of them
	ended without *sbh_channel_close*() or *sbh_close*(3).

*EEXIST*
	The channel exists, and *SBH_EXCL* was given, or another capacity.

*EINTR*
	A signal handler ran during the wait, with or without *SA_RESTART*.

*EINVAL*
	The name is empty or too long, the capacity is too large, or *SBH_EXCL* came
	without *SBH_CREATE*.

*EIO*
	The channel's memory has been overwritten. Close it everywhere to end it.

*ENOENT*
	There is no such channel, and *SBH_CREATE* was not given.

*ENOMEM*
	There is no room for the channel, or there are too many ends, descriptors, or
	holds from read-only receives.

*EPIPE*
	Under *SBH_EOF*: for a receive, the channel is empty and every sender has
	closed; for a send, every receiver has left.

# EXAMPLES

In an event loop, receive until *EAGAIN* each time that the descriptor is
readable:

```
sbh_channel *channel = sbh_channel_open(arena, "jobs", 0, SBH_CREATE);
sbh_send(channel, sbh_malloc(arena, 100), -1);

struct pollfd ready = {.fd = sbh_channel_fd(channel), .events = POLLIN};
assert(poll(&ready, 1, 1000) == 1);
for (void *job; (job = sbh_receive(channel, 0));)
    sbh_free(arena, job);
assert(errno == EAGAIN);
sbh_channel_close(channel);
```

# SEE ALSO

*sbhctl*(1), *sbh_retain*(3), *sbh_storage_create*(3), *sbh*(7)
