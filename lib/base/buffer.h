/* Bytes that grow at the end. Start from {0}; set `size` to 0 to use one again. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Makes room for `size` more bytes and returns it; the caller adds what it used to `size`. */
uint8_t *buffer_room(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
/* Big-endian, in `size` bytes. */
void buffer_add_number(struct buffer *buffer, uint64_t value, size_t size);
/* Seven bits a byte, lowest first (LEB128). */
void buffer_add_varint(struct buffer *buffer, uint64_t value);
void buffer_free(struct buffer *buffer);
/* buffer_free, for one that holds a secret. */
void buffer_wipe(struct buffer *buffer);

/* Bytes that something else owns. */
struct blob {
    const uint8_t *data;
    size_t size;
};
