/* Block: a hold whose bytes can be read and written. */
#pragma once

#include "hold.h"

extern PyTypeObject BlockType;

/* Alignment 0 is the library's default. */
Hold *py_block_allocate(Arena *arena, size_t size, size_t alignment, bool is_zeroed);

/* Fills a new block that no other thread has seen. */
bool py_block_write(Hold *block, size_t offset, const void *source, size_t size);
