/* Asks sbhctl about the daemon at $SBH_SOCKET. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "tests/support/command.h"

#define SBHCTL(...) RUN(SBHCTL_PATH, __VA_ARGS__)
#define SBHCTL_OK(...) require_success(SBHCTL(__VA_ARGS__))

/* Adds --json. The document is valid until the next one is parsed. */
#define SBHCTL_JSON(...) output_json(SBHCTL_OK(__VA_ARGS__, "--json"))
json_object *output_json(const struct output *output);

/* Each requires that the member exists. */
json_object *json_member(json_object *object, const char *key);
uint64_t json_number(json_object *object, const char *key);
const char *json_text(json_object *object, const char *key);

/* The first element of an array whose member `key` reads as `value`, or NULL. */
json_object *json_find(json_object *array, const char *key, const char *value);

/* The length of the list `key`, one of its rows, and the row whose `column` reads as `value`. Each
 * requires that it exists. */
size_t json_count(json_object *object, const char *key);
json_object *json_item(json_object *object, const char *key, size_t index);
json_object *json_row(json_object *object, const char *key, const char *column, const char *value);

struct usage {
    uint64_t clients, live_blocks, live_bytes, committed_bytes, limit_bytes, misuses;
};

/* Both go by the name without its owner. */
struct usage arena_usage(const char *name);
bool arena_is_listed(const char *name);
