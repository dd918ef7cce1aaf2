/* Allocation that cannot fail: every size is bounded by a limit first, so running out of memory is
 * a broken environment and ends the process. Release with free(). */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *memory_zeroed(size_t size) __attribute__((returns_nonnull, malloc));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_text(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Zeroes a secret, in a way that the compiler cannot leave out. */
void memory_wipe(void *memory, size_t size);
/* The first place where the bytes hold `text`, which is not empty; or NULL. */
void *memory_find(const void *bytes, size_t size, const char *text);
/* Frees the nodes of a tsearch(3) tree, but not its keys. */
void memory_free_tree(void **root);
