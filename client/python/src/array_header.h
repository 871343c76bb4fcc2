/* The header that makes a block an array. docs/python.md gives the format. */
#pragma once

#include "errors.h"

#define ARRAY_ALIGNMENT ((size_t)64)
#define ARRAY_DIMENSIONS_MAX 32
#define ARRAY_DTYPE_TEXT_MAX (1 << 20)

struct array_header {
    int dimensions;
    bool is_fortran;
    const char *dtype_text;
    size_t dtype_length;
    Py_ssize_t shape[ARRAY_DIMENSIONS_MAX];
};

bool array_header_is_present(const char *block, size_t size);

/* Where the elements begin. */
size_t array_header_size(const struct array_header *header);

/* The size of the whole block; SIZE_MAX if that overflows. */
size_t array_block_size(const struct array_header *header, size_t item_size);

void array_header_write(const struct array_header *header, char *block);

/* Another process may be writing the block, so each field is read once, then checked. Returns
 * NULL, or what is wrong. dtype_text points into the block. */
const char *array_header_read(const char *block, size_t size, struct array_header *header);

bool array_header_equals(const struct array_header *left, const struct array_header *right);
