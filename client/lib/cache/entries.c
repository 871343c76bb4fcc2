#include "client/lib/cache/entries.h"

#include <stdlib.h>
#include <string.h>

bool entries_reserve(struct entries *entries, size_t count)
{
    if (entries->end + count <= entries->capacity)
        return true;
    size_t used = entries_count(entries);
    if (entries->first)
        memmove(entries->items, entries->items + entries->first, used * sizeof(uint64_t));
    entries->first = 0;
    entries->end = used;
    /* Half stays free, so that a queue is not moved down again at once. */
    if (2 * (used + count) <= entries->capacity)
        return true;
    size_t capacity = MAX(2 * (used + count), (size_t)16);
    uint64_t *items = realloc(entries->items, capacity * sizeof *items);
    if (items) {
        entries->items = items;
        entries->capacity = capacity;
    }
    return entries->end + count <= entries->capacity;
}
