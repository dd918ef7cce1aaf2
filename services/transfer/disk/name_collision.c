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
#include <utf8proc.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"

#define CAPACITY_MAX ((size_t)4 << 20) /* 32 MiB; when that is full, it starts again */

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

/* Of a name in the folder whose path, with its last slash, is `length` bytes of `path`. */
static uint64_t hash_of(const char *path, size_t length, const char *name)
{
    struct digest sum = {0};
    digest_add_chunk(&sum, digest_of(path, length).low, 0, digest_of(name, strlen(name)));
    return sum.low | 1;
}

static uint64_t *place_of(const struct name_collision *names, uint64_t hash)
{
    for (size_t at = hash >> 1;; at++) {
        uint64_t *place = &names->hashes[at & (names->capacity - 1)];
        if (!*place || *place == hash)
            return place;
    }
}

static bool has(const struct name_collision *names, uint64_t hash)
{
    return names->count && *place_of(names, hash);
}

static void add(struct name_collision *names, uint64_t hash)
{
    if (names->count >= names->capacity / 4 * 3) {
        uint64_t *old = names->hashes;
        size_t kept = names->capacity < CAPACITY_MAX ? names->capacity : 0;
        names->capacity = kept ? 2 * kept : 256;
        names->count = kept ? names->count : 0;
        names->hashes = memory_zeroed(names->capacity * sizeof *old);
        for (size_t i = 0; i < kept; i++) {
            if (old[i])
                *place_of(names, old[i]) = old[i];
        }
        free(old);
    }
    uint64_t *place = place_of(names, hash);
    names->count += !*place;
    *place = hash;
}

/* Adds all that the folder lists, and returns whether the last name of `path` is among it. A folder
 * that may not be listed is taken at its word, as cp takes it. */
static bool read_listing(struct name_collision *names, int folder, const char *path)
{
    const char *leaf = path_leaf(path);
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    bool found = fd < 0 && errno == EACCES;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        add(names, hash_of(path, (size_t)(leaf - path), entry->d_name));
        found = found || strcmp(entry->d_name, leaf) == 0;
    }
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
    return found;
}

bool name_collision_is_exact(struct name_collision *names, int folder, const char *path)
{
    const char *leaf = path_leaf(path);
    if (is_plainly_exact(folder, leaf))
        return true;
    pthread_mutex_lock(&names->lock);
    bool exact =
        has(names, hash_of(path, (size_t)(leaf - path), leaf)) || read_listing(names, folder, path);
    pthread_mutex_unlock(&names->lock);
    return exact;
}

/* Under the lock, so that no other thread finds the folder before it is remembered. */
int name_collision_mkdir(struct name_collision *names, int folder, const char *path, mode_t mode)
{
    const char *leaf = path_leaf(path);
    pthread_mutex_lock(&names->lock);
    int result = disk_make_folder(folder, leaf, mode);
    if (result == 0) {
        add(names, hash_of(path, (size_t)(leaf - path), leaf));
        add(names, hash_of(path, strlen(path), ""));
    }
    pthread_mutex_unlock(&names->lock);
    return result;
}

bool name_collision_has_made(struct name_collision *names, const char *path)
{
    pthread_mutex_lock(&names->lock);
    bool made = has(names, hash_of(path, strlen(path), ""));
    pthread_mutex_unlock(&names->lock);
    return made;
}

/* The same for every letter case of the path. */
static uint64_t caseless_hash_of(const char *path)
{
    struct digest sum = {0};
    for (uint64_t i = 0; *path; i++) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)path, -1, &point);
        point = size > 0 ? utf8proc_toupper(point) : -(uint8_t)*path;
        digest_add_chunk(&sum, i, (uint32_t)point, (struct digest){0});
        path += size > 0 ? size : 1;
    }
    return sum.low | 1;
}

bool name_collision_plan(struct name_collision *names, const char *path)
{
    uint64_t spelt = hash_of(path, strlen(path), "/"), caseless = caseless_hash_of(path);
    pthread_mutex_lock(&names->lock);
    bool fits = has(names, spelt) || !has(names, caseless);
    if (fits) {
        add(names, spelt);
        add(names, caseless);
    }
    pthread_mutex_unlock(&names->lock);
    return fits;
}

bool name_collision_refuse(const char *name, struct error *error)
{
    return error_fail(error, CAUSE_NAME_COLLISION,
                      "the destination's file system takes '%s' for another name that is already "
                      "there; rename one of them",
                      name);
}

void name_collision_free(struct name_collision *names)
{
    free(names->hashes);
}
