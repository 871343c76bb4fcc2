/* Objects: blocks with names or pins, which are holds kept in the books.
 *
 * The daemon has one real hold on each object's block. It gains that hold before the commit that
 * records it, and drops it after the commit that forgets it, so a kill can only leave a hold too
 * many, which the sweep drops. */
#pragma once

#include "daemon/arena/attachment.h"

struct object *object_find(const struct arena *arena, uint64_t block);

/* Finds or adds the record. NULL if the books may not grow. */
struct object *object_ensure(struct arena *arena, uint64_t block, uint64_t budget);

/* Forgets an object that has no name or pin left. Returns its block if so, for daemon_let_go
 * after the commit, and otherwise 0. */
uint64_t object_forget_if_unused(struct arena *arena, struct object *object);

/* The size of its block, or 0 if that is damaged. */
uint64_t object_size(const struct arena *arena, const struct object *object);

/* Whether the attachment may have one more pin, or may later. */
enum outcome pin_check_room(const struct attachment *attachment);

/* Gives the attachment a pin. The transaction must then be committed. */
enum outcome pin_add(struct attachment *attachment, struct object *object);

/* Drops pins that the client has released through its token: all, or a millisecond's worth.
 * Returns whether it dropped any. Commits. */
bool pins_collect(struct attachment *attachment);
bool pins_are_waiting(const struct attachment *attachment);

/* The same for every attachment of an arena. */
bool arena_collect_pins(struct arena *arena);

/* Drops the pins that an ended attachment has on one block. False if it has none. Commits. */
bool pins_drop_one(struct attachment *attachment);
