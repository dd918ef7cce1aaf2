#include "services/transfer/disk/name_collision.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "proto/digest.h"

/* An ASCII name can be merged only by its case, or by a last dot or space. One look-up settles that
 * on a file system that merges nothing, where reading the folder would be wasted. */
static bool is_plainly_exact(int folder, const char *name)
{
    char swapped[NAME_MAX + 1];
    size_t length = strnlen(name, NAME_MAX);
    for (size_t i = 0; i < length; i++) {
        int byte = (unsigned char)name[i];
        if (byte > 0x7f || (i + 1 == length && (byte == '.' || byte == ' ')))
            return false;
        swapped[i] = (char)(isupper(byte) ? tolower(byte) : toupper(byte));
    }
    swapped[length] = '\0';
    return strcmp(swapped, name) == 0 ||
           (fstatat(folder, swapped, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0 &&
            errno == ENOENT);
}

static int compare(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static uint64_t hash(const char *name)
{
    return digest_of(name, strlen(name)).low;
}

static void read_listing(struct name_collision_listing *listing, int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    listing->count = 0;
    if (!entries) {
        if (fd >= 0)
            close(fd);
        return;
    }
    size_t capacity = 0;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (listing->count == capacity) {
            capacity = capacity * 2 + 64;
            listing->names = memory_resize(listing->names, capacity, sizeof *listing->names);
        }
        listing->names[listing->count++] = hash(entry->d_name);
    }
    closedir(entries);
    if (listing->count)
        qsort(listing->names, listing->count, sizeof *listing->names, compare);
}

static bool lists(const struct name_collision_listing *listing, const char *name)
{
    uint64_t key = hash(name);
    return listing->count && bsearch(&key, listing->names, listing->count, sizeof key, compare);
}

bool name_collision_is_exact(struct name_collision *collisions, int folder, const char *name)
{
    struct stat status;
    if (is_plainly_exact(folder, name))
        return true;
    if (fstat(folder, &status) < 0)
        return false;
    struct name_collision_listing *listing = NULL;
    for (size_t i = 0; i < NAME_COLLISION_LISTINGS; i++) {
        if (collisions->listings[i].inode == status.st_ino &&
            collisions->listings[i].device == status.st_dev)
            listing = &collisions->listings[i];
    }
    if (listing && lists(listing, name))
        return true;
    if (!listing)
        listing = &collisions->listings[collisions->next++ % NAME_COLLISION_LISTINGS];
    listing->device = status.st_dev;
    listing->inode = status.st_ino;
    read_listing(listing, folder);
    return lists(listing, name);
}

void name_collision_free(struct name_collision *collisions)
{
    for (size_t i = 0; i < NAME_COLLISION_LISTINGS; i++)
        free(collisions->listings[i].names);
    *collisions = (struct name_collision){0};
}
