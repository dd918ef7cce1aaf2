#include "lib/os/storage.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/memory.h"

bool storage_is_resident(int fd, uint64_t offset, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), length = size + offset % page;
    size_t count = (length + page - 1) / page, resident = 0;
    void *pages = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, (off_t)(offset - offset % page));
    if (pages == MAP_FAILED)
        return true;
    uint8_t *flags = memory_zeroed(count);
    bool told = mincore(pages, length, (void *)flags) == 0;
    for (size_t i = 0; i < count; i++)
        resident += flags[i] & 1;
    free(flags);
    munmap(pages, length);
    return !told || 2 * resident >= count;
}
