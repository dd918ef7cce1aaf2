#include "lib/os/storage.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#define IOKIT "/System/Library/Frameworks/IOKit.framework/IOKit"
#define SEARCH_PARENTS 3 /* kIORegistryIterateRecursively | kIORegistryIterateParents */
#define UTF8 0x08000100  /* kCFStringEncodingUTF8 */

/* IOKit is loaded when a file is first read from a drive, which spares every program's start. */
static struct {
    void *(*match_name)(unsigned port, uint32_t options, const char *name);
    unsigned (*find_service)(unsigned port, void *match);
    const void *(*search)(unsigned entry, const char *plane, const void *key, const void *allocator,
                          uint32_t options);
    int (*release_entry)(unsigned entry);
    const void *(*make_string)(const void *allocator, const char *text, uint32_t encoding);
    const void *(*value_of)(const void *dictionary, const void *key);
    unsigned char (*equal)(const void *a, const void *b);
    void (*release)(const void *object);
    bool loaded;
} kit;

static void load_kit(void)
{
    void *library = dlopen(IOKIT, RTLD_LAZY | RTLD_LOCAL);
    kit.loaded = library && (kit.match_name = dlsym(library, "IOBSDNameMatching")) &&
                 (kit.find_service = dlsym(library, "IOServiceGetMatchingService")) &&
                 (kit.search = dlsym(library, "IORegistryEntrySearchCFProperty")) &&
                 (kit.release_entry = dlsym(library, "IOObjectRelease")) &&
                 (kit.make_string = dlsym(library, "CFStringCreateWithCString")) &&
                 (kit.value_of = dlsym(library, "CFDictionaryGetValue")) &&
                 (kit.equal = dlsym(library, "CFEqual")) &&
                 (kit.release = dlsym(library, "CFRelease"));
}

/* Whether the drive beneath `media` says that it is solid state. */
static bool is_solid_state(unsigned media)
{
    const void *table_key = kit.make_string(NULL, "Device Characteristics", UTF8);
    const void *key = kit.make_string(NULL, "Medium Type", UTF8);
    const void *solid = kit.make_string(NULL, "Solid State", UTF8);
    const void *table = kit.search(media, "IOService", table_key, NULL, SEARCH_PARENTS);
    const void *type = table ? kit.value_of(table, key) : NULL;
    bool is_solid = type && kit.equal(type, solid);
    if (table)
        kit.release(table);
    kit.release(solid);
    kit.release(key);
    kit.release(table_key);
    return is_solid;
}

/* Cards, and most spinning disks behind USB, name no type of medium at all. */
bool storage_is_sequential(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct statfs volume;
    if (fstatfs(fd, &volume) < 0 || strncmp(volume.f_mntfromname, "/dev/", 5) != 0)
        return false;
    pthread_once(&once, load_kit);
    unsigned media =
        kit.loaded ? kit.find_service(0, kit.match_name(0, 0, volume.f_mntfromname + 5)) : 0;
    if (!media)
        return false;
    bool sequential = !is_solid_state(media);
    kit.release_entry(media);
    return sequential;
}

bool storage_is_cached(int fd, uint64_t offset, size_t size)
{
    return storage_is_resident(fd, offset, size);
}

void storage_fetch(int fd, uint64_t offset, size_t size)
{
    fcntl(fd, F_RDADVISE, &(struct radvisory){.ra_offset = (off_t)offset, .ra_count = (int)size});
}

void storage_forget(int fd, uint64_t offset, size_t size)
{
    size_t before = offset % (uint64_t)sysconf(_SC_PAGESIZE);
    void *pages = mmap(NULL, size + before, PROT_READ, MAP_SHARED, fd, (off_t)(offset - before));
    if (pages == MAP_FAILED)
        return;
    msync(pages, size + before, MS_SYNC | MS_INVALIDATE);
    munmap(pages, size + before);
}

/* APFS clones only whole files. */
bool storage_clone(int from, uint64_t from_offset, int to, uint64_t to_offset, size_t size)
{
    (void)from, (void)from_offset, (void)to, (void)to_offset, (void)size;
    errno = ENOTSUP;
    return false;
}
