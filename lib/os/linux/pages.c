#include "lib/os/pages.h"

#include <link.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void *pages_map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        fputs("fourwire: out of memory\n", stderr);
        _exit(1);
    }
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void pages_unmap(void *memory, size_t size)
{
    munmap(memory, size);
}

void pages_release(void *memory, size_t size)
{
    madvise(memory, size, MADV_DONTNEED);
}

static int release_if_holder(struct dl_phdr_info *library, size_t size, void *code)
{
    (void)size;
    int holds = 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        holds |= part->p_type == PT_LOAD &&
                 (uintptr_t)code - library->dlpi_addr - part->p_vaddr < part->p_memsz;
    }
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; holds && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && !(part->p_flags & PF_W))
            madvise((void *)((library->dlpi_addr + part->p_vaddr) & -page), part->p_memsz & -page,
                    MADV_DONTNEED);
    }
    return holds;
}

void pages_release_library(const void *code)
{
    dl_iterate_phdr(release_if_holder, (void *)code);
}

/* malloc_trim leaves the free end of a thread's heap alone, and by default that may grow to twice
 * the largest block that was ever freed. Fixing that threshold fixes the one for mmap too, so it is
 * set above the size of the buffers that jobs make often. */
void pages_prepare_heap(void)
{
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, 256 * 1024);
    mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
#endif
}

/* musl keeps none. */
void pages_release_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
