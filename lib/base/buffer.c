#include "lib/base/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

uint8_t *buffer_room(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->capacity - buffer->size < size) {
        size_t needed = buffer->size + size, doubled = buffer->capacity * 2 + 64;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_room(buffer, size), bytes, size);
    buffer->size += size;
}

void buffer_add_number(struct buffer *buffer, uint64_t value, size_t size)
{
    while (size--)
        buffer_add(buffer, &(uint8_t){(uint8_t)(value >> 8 * size)}, 1);
}

void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *start = buffer_room(buffer, 10), *next = start;
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = (uint8_t)value;
    buffer->size += (size_t)(next - start);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        memory_wipe(buffer->data, buffer->size);
    buffer_free(buffer);
}
