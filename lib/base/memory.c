#include "lib/base/memory.h"

#include <search.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("fourwire: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    size_t total;
    bool overflows = __builtin_mul_overflow(count ? count : 1, size, &total);
    return checked(overflows ? NULL : realloc(memory, total));
}

char *memory_text(const char *text)
{
    return checked(strdup(text));
}

char *memory_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = checked(length < 0 ? NULL : malloc((size_t)length + 1));
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

void memory_wipe(void *memory, size_t size)
{
    static void *(*const volatile set)(void *, int, size_t) = memset;
    set(memory, 0, size);
}

void *memory_find(const void *bytes, size_t size, const char *text)
{
    size_t length = strlen(text);
    for (const char *next = bytes; size >= length; next++, size--) {
        if (*next == *text && memcmp(next, text, length) == 0)
            return (void *)next;
    }
    return NULL;
}

static int match_any(const void *key, const void *other)
{
    (void)key;
    (void)other;
    return 0;
}

void memory_free_tree(void **root)
{
    while (*root)
        tdelete("", root, match_any);
}
