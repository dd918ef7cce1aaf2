#include "services/transfer/mhl/inventory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk_cache.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/mhl/limits.h"

#define READ_BYTES (1 << 20)

struct scan {
    struct inventory *inventory;
    struct folder *folder;
    struct observer *observer;
    struct error *error;
    int number; /* why the last folder could not be listed, or 0 */
};

const char *inventory_system_folder(const char *path)
{
    static const char *const names[] = {".Spotlight-V100", ".fseventsd", ".TemporaryItems",
                                        "System Volume Information"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (path_beneath(path, names[i]))
            return names[i];
    }
    return NULL;
}

bool inventory_add(struct inventory *inventory, struct inventory_entry entry, struct error *error)
{
    size_t size = hash_size(entry.hashes.kinds);
    inventory->memory += sizeof entry + strlen(entry.path) + size;
    if (inventory->count == MHL_ENTRIES_MAX || inventory->memory > MHL_MEMORY_MAX)
        return error_fail(error, CAUSE_LIMIT,
                          "it is over the limit of %d files and folders, or %zu MiB for their "
                          "paths; take one part of it at a time",
                          MHL_ENTRIES_MAX, MHL_MEMORY_MAX >> 20);
    if (inventory->count == inventory->capacity) {
        inventory->capacity = 2 * inventory->capacity + 64;
        inventory->entries = memory_resize(inventory->entries, inventory->capacity, sizeof entry);
    }
    entry.path = arena_text(&inventory->arena, entry.path);
    if (size)
        entry.hashes.bytes = (uint8_t *)arena_copy(&inventory->arena, entry.hashes.bytes, size);
    inventory->entries[inventory->count++] = entry;
    return true;
}

static enum inventory_type type_of(const char *path, const struct stat *status)
{
    if (path_is_reserved(path_leaf(path)))
        return INVENTORY_RESERVED;
    if (S_ISDIR(status->st_mode))
        return inventory_system_folder(path) ? INVENTORY_SYSTEM : INVENTORY_FOLDER;
    return S_ISREG(status->st_mode)   ? INVENTORY_FILE
           : S_ISLNK(status->st_mode) ? INVENTORY_LINK
                                      : INVENTORY_SPECIAL;
}

/* `parent` is the path of the open folder `fd`. With `optional`, a missing name is passed over. */
static bool visit(struct scan *scan, int fd, const char *parent, const char *name, bool optional)
{
    char path[LIMIT_PATH + PATH_LISTED_NAME_MAX + 2];
    struct stat status;
    snprintf(path, sizeof path, "%s%s%s", parent, *parent ? "/" : "", name);
    int number = fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
    if ((optional && number == ENOENT) ||
        !access_allows(scan->folder->access, fd, name, number ? NULL : &status))
        return true;
    if (strlen(path) > LIMIT_PATH || path_depth(path) > PATH_DEPTH_MAX)
        return error_fail(scan->error, CAUSE_LIMIT,
                          "a path in it is over the limit of 512 folders or 4095 bytes: %.300s",
                          path);
    struct inventory_entry entry = {.path = path, .type = INVENTORY_UNREADABLE, .number = number};
    if (!number) {
        entry.type = type_of(path, &status);
        entry.size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
        entry.modified = stat_modified(&status);
        entry.changed = stat_changed(&status);
        entry.linked = S_ISREG(status.st_mode) && status.st_nlink > 1;
    }
    return inventory_add(scan->inventory, entry, scan->error) &&
           observer_tick(scan->observer, scan->error);
}

/* False stops the scan. A folder that cannot be listed only sets `number`. */
static bool list(struct scan *scan, const char *path)
{
    struct error why = {0};
    int entered = folder_enter_all(scan->folder, path, &why);
    int fd = entered < 0 ? -1 : openat(entered, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *names = fd < 0 ? NULL : fdopendir(fd);
    scan->number = names ? 0 : entered >= 0 ? errno : why.number ? why.number : ENOTDIR;
    if (!names && fd >= 0)
        close(fd);
    bool ok = true;
    while (ok && names) {
        errno = 0;
        const struct dirent *found = readdir(names);
        scan->number = errno;
        if (!found)
            break;
        if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0)
            ok = visit(scan, fd, path, found->d_name, false);
    }
    if (names)
        closedir(names);
    return ok;
}

static bool list_root(struct scan *scan, const struct strings *only)
{
    for (size_t i = 0; only && i < only->count; i++) {
        if (!visit(scan, scan->folder->root, "", only->items[i], true))
            return false;
    }
    if (!only && !list(scan, ""))
        return false;
    errno = scan->number;
    return !errno || folder_fail(scan->error, "cannot list it");
}

int inventory_compare(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    int x = !*a ? 0 : *a == '/' ? 1 : (uint8_t)*a + 1;
    int y = !*b ? 0 : *b == '/' ? 1 : (uint8_t)*b + 1;
    return x - y;
}

static int compare_entries(const void *a, const void *b)
{
    return inventory_compare(((const struct inventory_entry *)a)->path,
                             ((const struct inventory_entry *)b)->path);
}

bool inventory_scan(struct inventory *inventory, struct folder *folder, const struct strings *only,
                    struct observer *observer, struct error *error)
{
    struct scan scan = {inventory, folder, observer, error, 0};
    if (!list_root(&scan, only))
        return false;
    for (size_t i = 0; i < inventory->count; i++) {
        if (inventory->entries[i].type != INVENTORY_FOLDER)
            continue;
        size_t before = inventory->count;
        if (!list(&scan, inventory->entries[i].path))
            return false;
        if (scan.number) {
            inventory->entries[i].type = INVENTORY_UNREADABLE;
            inventory->entries[i].number = scan.number;
            inventory->count = before;
        }
    }
    if (inventory->count)
        qsort(inventory->entries, inventory->count, sizeof *inventory->entries, compare_entries);
    return true;
}

struct inventory_entry *inventory_find(const struct inventory *inventory, const char *path)
{
    if (!inventory->count)
        return NULL;
    return bsearch(&(struct inventory_entry){.path = path}, inventory->entries, inventory->count,
                   sizeof *inventory->entries, compare_entries);
}

static bool has_folder(const struct inventory *inventory, const char *path)
{
    char parent[LIMIT_PATH + 1];
    size_t length = (size_t)(path_leaf(path) - path);
    if (!length)
        return true;
    snprintf(parent, sizeof parent, "%.*s", (int)length - 1, path);
    const struct inventory_entry *entry = inventory_find(inventory, parent);
    return entry && entry->type == INVENTORY_FOLDER;
}

bool inventory_check(const struct inventory *inventory, struct error *error)
{
    for (size_t i = 0; i < inventory->count; i++) {
        const struct inventory_entry *entry = &inventory->entries[i];
        if (!path_check(entry->path, error))
            return false;
        if ((i && compare_entries(entry - 1, entry) >= 0) || !has_folder(inventory, entry->path))
            return error_fail(error, CAUSE_PROTOCOL,
                              "the list of the card's files is out of order");
    }
    return true;
}

size_t inventory_skip(const struct inventory *inventory, size_t index)
{
    size_t low = index + 1, high = inventory->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_beneath(inventory->entries[middle].path, inventory->entries[index].path))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void inventory_free(struct inventory *inventory)
{
    free(inventory->entries);
    arena_free(&inventory->arena);
    *inventory = (struct inventory){0};
}

bool inventory_hash(struct folder *folder, const char *path, unsigned kinds, uint8_t *out,
                    struct observer *observer, struct error *error)
{
    if (!hash_check_allowed(kinds, error))
        return false;
    int fd = folder_open_file(folder, path, &(struct stat){0}, error);
    if (fd < 0)
        return false;
    if (!disk_cache_forget(fd)) {
        error_system(error, "cannot read it from its disk");
        close(fd);
        return false;
    }
    uint8_t *block = memory_resize(NULL, 1, READ_BYTES);
    struct hasher *hasher = hash_begin(kinds);
    bool ok = true;
    ssize_t got = READ_BYTES;
    for (uint64_t offset = 0; ok && got == READ_BYTES; offset += READ_BYTES) {
        got = file_read_at(fd, block, READ_BYTES, offset);
        if (got > 0) {
            hash_add(hasher, block, (size_t)got);
            observer->tally.bytes_done += (uint64_t)got;
        }
        ok = (got >= 0 || error_system(error, "cannot read it")) && observer_tick(observer, error);
    }
    hash_end(hasher, out);
    free(block);
    close(fd);
    return ok;
}
