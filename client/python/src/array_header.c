#include "array_header.h"

#include "proto/geometry.h"

#define ARRAY_MAGIC UINT64_C(0x0a52524148425393) /* "\x93SBHARR\n" */
#define ARRAY_VERSION 1

/* Followed by the shape, the dtype's text, and zeros up to the alignment. */
struct prefix {
    uint64_t magic;
    uint16_t version;
    uint8_t dimensions;
    uint8_t order;
    uint32_t dtype_length;
};

static size_t shape_bytes(const struct array_header *header)
{
    return (size_t)header->dimensions * sizeof header->shape[0];
}

static size_t dtype_offset(const struct array_header *header)
{
    return sizeof(struct prefix) + shape_bytes(header);
}

bool array_header_is_present(const char *block, size_t size)
{
    return size >= sizeof(struct prefix) && ((const struct prefix *)block)->magic == ARRAY_MAGIC;
}

size_t array_header_size(const struct array_header *header)
{
    return round_up(dtype_offset(header) + header->dtype_length, ARRAY_ALIGNMENT);
}

size_t array_block_size(const struct array_header *header, size_t item_size)
{
    size_t size = item_size;
    for (int i = 0; i < header->dimensions; i++)
        if (header->shape[i] < 0 || __builtin_mul_overflow(size, (size_t)header->shape[i], &size))
            return SIZE_MAX;
    return __builtin_add_overflow(size, array_header_size(header), &size) ? SIZE_MAX : size;
}

void array_header_write(const struct array_header *header, char *block)
{
    memset(block + array_header_size(header) - ARRAY_ALIGNMENT, 0, ARRAY_ALIGNMENT);
    *(struct prefix *)block = (struct prefix){.magic = ARRAY_MAGIC,
                                              .version = ARRAY_VERSION,
                                              .dimensions = (uint8_t)header->dimensions,
                                              .order = header->is_fortran ? 'F' : 'C',
                                              .dtype_length = (uint32_t)header->dtype_length};
    memcpy(block + sizeof(struct prefix), header->shape, shape_bytes(header));
    memcpy(block + dtype_offset(header), header->dtype_text, header->dtype_length);
}

const char *array_header_read(const char *block, size_t size, struct array_header *header)
{
    struct prefix prefix = *(const volatile struct prefix *)block;
    if (prefix.version != ARRAY_VERSION)
        return "its version is not 1, the one that this module knows";
    if (prefix.dimensions > ARRAY_DIMENSIONS_MAX)
        return "it has more than 32 dimensions";
    if (prefix.order != 'C' && prefix.order != 'F')
        return "its order is neither C nor F";
    header->dimensions = prefix.dimensions;
    header->is_fortran = prefix.order == 'F';
    header->dtype_length = prefix.dtype_length;
    if (header->dtype_length > ARRAY_DTYPE_TEXT_MAX || array_header_size(header) > size)
        return "it is too long";
    memcpy(header->shape, block + sizeof prefix, shape_bytes(header));
    header->dtype_text = block + dtype_offset(header);
    return NULL;
}

bool array_header_equals(const struct array_header *left, const struct array_header *right)
{
    return left->dimensions == right->dimensions && left->is_fortran == right->is_fortran &&
           left->dtype_length == right->dtype_length &&
           memcmp(left->shape, right->shape, shape_bytes(left)) == 0 &&
           memcmp(left->dtype_text, right->dtype_text, left->dtype_length) == 0;
}
