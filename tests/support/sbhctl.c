#include "tests/support/sbhctl.h"

#include <string.h>

#include "tests/support/require.h"

json_object *output_json(const struct output *output)
{
    static json_object *document;
    json_object_put(document);
    document = json_tokener_parse(output->out);
    if (!document)
        FAIL("not JSON: %s", output->out);
    return document;
}

json_object *json_member(json_object *object, const char *key)
{
    json_object *member = NULL;
    if (!json_object_object_get_ex(object, key, &member))
        FAIL("no \"%s\" in %s", key, json_object_to_json_string(object));
    return member;
}

uint64_t json_number(json_object *object, const char *key)
{
    json_object *member = json_member(object, key);
    REQUIRE(json_object_is_type(member, json_type_int));
    return json_object_get_uint64(member);
}

const char *json_text(json_object *object, const char *key)
{
    const char *text = json_object_get_string(json_member(object, key));
    REQUIRE(text);
    return text;
}

json_object *json_find(json_object *array, const char *key, const char *value)
{
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        json_object *element = json_object_array_get_idx(array, i);
        if (strcmp(json_text(element, key), value) == 0)
            return element;
    }
    return NULL;
}

size_t json_count(json_object *object, const char *key)
{
    return json_object_array_length(json_member(object, key));
}

json_object *json_item(json_object *object, const char *key, size_t index)
{
    REQUIRE(index < json_count(object, key));
    return json_object_array_get_idx(json_member(object, key), index);
}

json_object *json_row(json_object *object, const char *key, const char *column, const char *value)
{
    json_object *row = json_find(json_member(object, key), column, value);
    if (!row)
        FAIL("no %s of %s in %s", column, value, json_object_to_json_string(object));
    return row;
}

static json_object *find_arena(const char *name)
{
    return json_find(json_member(SBHCTL_JSON("stats"), "arenas"), "name", name);
}

struct usage arena_usage(const char *name)
{
    json_object *arena = find_arena(name);
    if (!arena)
        FAIL("sbhctl stats does not list %s", name);
    return (struct usage){
        .clients = json_number(arena, "clients"),
        .live_blocks = json_number(arena, "live_blocks"),
        .live_bytes = json_number(arena, "live_bytes"),
        .committed_bytes = json_number(arena, "committed_bytes"),
        .limit_bytes = json_number(arena, "limit_bytes"),
        .misuses = json_number(arena, "misuses"),
    };
}

bool arena_is_listed(const char *name)
{
    return find_arena(name) != NULL;
}
