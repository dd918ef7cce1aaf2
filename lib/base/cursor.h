/* The one way to read bytes from outside. A read past the end yields zeros and sets `failed`,
 * which stays set, so a parser checks once when it is done. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.next = bytes, .left = size};
}

/* The next `size` bytes in place, or NULL. */
const uint8_t *cursor_take(struct cursor *cursor, uint64_t size);
void cursor_copy(struct cursor *cursor, void *out, size_t size);
/* A big-endian number of 1 to 8 bytes. */
uint64_t cursor_number(struct cursor *cursor, size_t size);
uint64_t cursor_varint(struct cursor *cursor);
