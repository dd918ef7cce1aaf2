#include "lib/os/pages.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void *map(void *at, size_t size, int flags)
{
    void *memory = mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | flags, -1, 0);
    if (memory == MAP_FAILED) {
        fputs("fourwire: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

void *pages_map(size_t size)
{
    return map(NULL, size, 0);
}

void pages_unmap(void *memory, size_t size)
{
    munmap(memory, size);
}

/* Darwin's MADV_DONTNEED frees nothing, so new pages are mapped over the old. */
void pages_release(void *memory, size_t size)
{
    if (size)
        map(memory, size, MAP_FIXED);
}

/* POSIX cannot ask for this. The system drops such pages by itself when it needs the room. */
void pages_release_library(const void *code)
{
    (void)code;
}

/* Nor for this. Darwin's malloc gives them up when memory is short. */
void pages_prepare_heap(void)
{
}

void pages_release_heap(void)
{
}
