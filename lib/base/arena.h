/* Memory that is released all at once. A decoded message lives in one. Start from {0}. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
};

/* Zeroed and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* A copy of `size` bytes with a NUL after them. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_text(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Forgets the contents but keeps one block, so that a loop allocates nothing. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
