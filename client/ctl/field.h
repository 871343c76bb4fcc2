/* A field is one fact of a report, described once for both its table and its JSON. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum field_kind {
    FIELD_END,
    FIELD_TEXT, /* any bytes; empty means unknown */
    FIELD_COUNT,
    FIELD_ID,     /* 0 means unknown */
    FIELD_OFFSET, /* hexadecimal in a table; 0 means unknown */
    FIELD_SIZE,   /* rounded in a table, exact in JSON */
    FIELD_SHARE,  /* a percentage in a table, from 0 to 1 in JSON */
    FIELD_FLAG,
};

struct field {
    enum field_kind kind;
    const char *key;     /* NULL: not in JSON */
    const char *heading; /* NULL: not in the table */
    union {
        const char *text;
        uint64_t number;
        double share;
    };
};

#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {.kind = FIELD_END}})

#define TEXT(key, heading, value) ((struct field){FIELD_TEXT, key, heading, .text = (value)})
#define COUNT(key, heading, value) ((struct field){FIELD_COUNT, key, heading, .number = (value)})
#define ID(key, heading, value) ((struct field){FIELD_ID, key, heading, .number = (value)})
#define OFFSET(key, heading, value) ((struct field){FIELD_OFFSET, key, heading, .number = (value)})
#define SIZE(key, heading, value) ((struct field){FIELD_SIZE, key, heading, .number = (value)})
#define SHARE(key, heading, value) ((struct field){FIELD_SHARE, key, heading, .share = (value)})
#define FLAG(key, heading, value) ((struct field){FIELD_FLAG, key, heading, .number = (value) != 0})

static inline double share_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
