/* The methods of Arena that trade holds for numbers: handles, and offsets of disowned blocks. */
#include "arena.h"

#include "hold.h"
#include "item.h"

/* `move` returns 0 if it fails. */
static PyObject *trade_for_number(Arena *self, PyObject *item,
                                  uint64_t (*move)(sbh_arena *, const void *))
{
    Hold *hold = py_item_pack(self, item);
    PyObject *result = NULL;
    if (hold && py_hold_begin_move(hold)) {
        uint64_t number = move(self->handle, hold->data);
        result = number ? PyLong_FromUnsignedLong(number) : raise_library_error();
        py_hold_end_move(hold, number != 0);
    }
    Py_XDECREF(hold);
    return result;
}

static PyObject *trade_for_item(Arena *self, const struct signature *signature, FAST_PARAMETERS,
                                void *(*acquire)(sbh_arena *, uint64_t))
{
    struct arguments given;
    uint64_t number = 0;
    bool is_raw = false;
    if (!arguments_parse(signature, FAST_ARGUMENTS, &given) ||
        !argument_uint64(given.at[0], &number) || !argument_flag(given.at[1], &is_raw) ||
        !py_arena_check_open(self))
        return NULL;
    return py_item_unpack(self, acquire(self->handle, number), is_raw);
}

static uint64_t disown_to_offset(sbh_arena *arena, const void *block)
{
    return sbh_disown(arena, block) < 0 ? 0 : sbh_offset(arena, block);
}

/* An offset outside the arena keeps sbh_pointer's sentence. 0 sets none, so `hold` refuses it. */
static void *hold_at(sbh_arena *arena, uint64_t offset, int (*hold)(sbh_arena *, const void *))
{
    void *block = sbh_pointer(arena, offset);
    return (offset && !block) || hold(arena, block) < 0 ? NULL : block;
}

static void *adopt_offset(sbh_arena *arena, uint64_t offset)
{
    return hold_at(arena, offset, sbh_adopt);
}

static void *retain_offset(sbh_arena *arena, uint64_t offset)
{
    return hold_at(arena, offset, sbh_retain);
}

PyObject *py_arena_give(Arena *self, PyObject *item)
{
    return trade_for_number(self, item, sbh_give);
}

PyObject *py_arena_disown(Arena *self, PyObject *item)
{
    return trade_for_number(self, item, disown_to_offset);
}

PyObject *py_arena_take(Arena *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"take", 1, 1, {"handle", "raw"}};
    return trade_for_item(self, &signature, FAST_ARGUMENTS, sbh_take);
}

PyObject *py_arena_adopt(Arena *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"adopt", 1, 1, {"offset", "raw"}};
    return trade_for_item(self, &signature, FAST_ARGUMENTS, adopt_offset);
}

PyObject *py_arena_retain(Arena *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"retain", 1, 1, {"offset", "raw"}};
    return trade_for_item(self, &signature, FAST_ARGUMENTS, retain_offset);
}
