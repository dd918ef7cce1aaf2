#include "services/transfer/disk/tree_digest.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/xattrs.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "proto/digest.h"
#include "services/transfer/disk/digest_cache.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/ownership.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/sidecar.h"

#define TREE_NODE_BYTES 48
#define SECOND 1000000000
#define GROUP_FILES 1024
/* A file that changed more lately may change again with the same change time. */
#define SETTLED_SECONDS 2
#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Files of one folder whose metadata has yet to be read. No change to that leaves a file's change
 * time as it was, so what was read of the same group before still holds. */
struct group {
    struct stat statuses[GROUP_FILES];
    struct buffer names;
    size_t count;
    struct digest key; /* of their names and versions */
    bool unsettled;    /* the key may not show a change */
};

/* The reading of one source, or of its copy. */
struct pass {
    struct tree_digest *tree;
    const struct access *access;
    dev_t top;
    bool stopped;
    struct buffer facts; /* of the entry in hand */
    struct disk_xattrs xattrs;
    bool guarded; /* may_reveal was asked */
    time_t began;
    struct group group;
    bool has_traits;
    dev_t device;
    struct disk_traits traits; /* of `device` */
    char *location, *below;    /* of the entry in hand; what follows the top in that */
    size_t name_length;
    char path[LIMIT_PATH + PATH_LISTED_NAME_MAX + 2];
};

/* The reading of one folder. */
struct reading {
    struct pass *pass;
    struct tree_folder *folder;
    char *end; /* of its path */
    struct buffer subfolders;
    bool unsure;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct tree_folder *)a)->path, ((const struct tree_folder *)b)->path);
}

struct tree_folder *tree_digest_find(const struct tree_digest *tree, const char *path)
{
    struct tree_folder *const *found = (struct tree_folder *const *)tfind(
        &(struct tree_folder){.path = path}, &tree->folders, compare_paths);
    return found ? *found : NULL;
}

void tree_digest_free(struct tree_digest *tree)
{
    memory_free_tree(&tree->folders);
    arena_free(&tree->arena);
}

static void add_time(struct pass *pass, const struct stat *status)
{
    struct timespec time = stat_modified(status);
    int64_t tick = pass->tree->tick ? pass->tree->tick : 1;
    uint64_t seconds = (uint64_t)time.tv_sec;
    buffer_add_varint(&pass->facts, tick > SECOND ? seconds - seconds % 2 : seconds);
    buffer_add_varint(&pass->facts, (uint64_t)(time.tv_nsec - time.tv_nsec % tick));
}

static struct disk_traits traits_of(struct pass *pass, int folder, const struct stat *status)
{
    if (!pass->has_traits || pass->device != status->st_dev)
        pass->traits = disk_traits(folder);
    pass->has_traits = true;
    pass->device = status->st_dev;
    return pass->traits;
}

/* Opens the entry only if it may have attributes, or a writer that its times do not show. */
static bool read_attributes(struct pass *pass, int folder, const char *name,
                            const struct stat *status)
{
    bool doubted = pass->tree->at_source && S_ISREG(status->st_mode) &&
                   disk_writers(-1, traits_of(pass, folder, status), stat_changed(status));
    if (!doubted) {
        stpcpy(pass->below, pass->path + pass->name_length);
        if (!disk_may_have_xattrs(pass->location))
            return true;
    }
    int fd = openat(folder, name, OPEN_FLAGS);
    if (fd < 0)
        return false;
    bool ok = (disk_read_xattrs(fd, LIMIT_MAC_XATTRS, &pass->xattrs) || errno == ENOTSUP) &&
              !(doubted && disk_writers(fd, pass->traits, stat_changed(status)) == DISK_WRITER);
    close(fd);
    return ok && !pass->xattrs.over_limit;
}

static bool merge_sidecar(struct pass *pass, int folder, const char *name)
{
    struct buffer list = {0}, *own = &pass->xattrs.values;
    enum sidecar_state found = sidecar_read(folder, name, pass->access, &list);
    bool ok = found != SIDECAR_UNREADABLE;
    if (found == SIDECAR_FOUND) {
        ok = sidecar_merge(&list, xattrs_of(own));
        own->size = 0;
        buffer_add(own, list.data, list.size);
    }
    buffer_free(&list);
    return ok;
}

/* The mode, attributes and owner of a file or folder. False if they are not all known. */
static bool add_metadata(struct pass *pass, int folder, const char *name, const struct stat *status)
{
    const struct tree_digest *tree = pass->tree;
    struct disk_xattrs *xattrs = &pass->xattrs;
    *xattrs = (struct disk_xattrs){.values = xattrs->values, .mode = status->st_mode};
    xattrs->values.size = 0;
    if (!read_attributes(pass, folder, name, status) ||
        (tree->has_mac && !merge_sidecar(pass, folder, name)))
        return false;
    if (xattrs->values.size && tree->may_reveal && S_ISREG(status->st_mode)) {
        pass->guarded = true;
        if (!tree->may_reveal(tree->context, folder, name, pass->path))
            return false;
    }
    /* An ACL narrows the mode that is sent, unless it is sent too. */
    bool narrowed = tree->at_source && !tree->request->options.acls;
    buffer_add_varint(&pass->facts,
                      tree->modeless ? 0 : (narrowed ? xattrs->mode : status->st_mode) & 01777);
    struct digest sum = metadata_xattrs_digest(xattrs_of(&xattrs->values), tree->source_is_mac);
    buffer_add_varint(&pass->facts, sum.low);
    buffer_add_varint(&pass->facts, sum.high);
    ownership_summarise(folder, name, status, &tree->request->options, &pass->facts);
    return true;
}

/* Where a writer may leave no trace in the times, each run must ask the system about writers. */
static void join_group(struct pass *pass, int folder, const char *name, const struct stat *status)
{
    struct group *group = &pass->group;
    struct disk_traits traits = traits_of(pass, folder, status);
    struct timespec changed = stat_changed(status);
    uint64_t version[] = {digest_of(name, strlen(name)).low,
                          (uint64_t)status->st_dev,
                          status->st_ino,
                          status->st_mode,
                          (uint64_t)changed.tv_sec,
                          (uint64_t)changed.tv_nsec};
    struct digest term = digest_of(version, sizeof version);
    group->key.low += term.low;
    group->key.high += term.high;
    group->unsettled = group->unsettled || changed.tv_sec > pass->began - SETTLED_SECONDS ||
                       !(pass->tree->at_source ? traits.dates_pages : traits.syncs_volume);
    group->statuses[group->count++] = *status;
    scan_keep_name(&group->names, name);
}

static bool read_group(struct reading *reading, int folder, struct digest *sum)
{
    struct pass *pass = reading->pass;
    const struct stat *status = pass->group.statuses;
    for (const char *name = NULL; (name = scan_next_name(&pass->group.names, name)); status++) {
        stpcpy(stpcpy(reading->end, "/"), name);
        pass->facts.size = 0;
        buffer_add(&pass->facts, name, strlen(name) + 1);
        if (!add_metadata(pass, folder, name, status))
            return false;
        digest_add_chunk(sum, 1, 0, digest_of(pass->facts.data, pass->facts.size));
    }
    return true;
}

/* Sidecars, accounts' names and who sent a file can change while its change time does not. */
static void end_group(struct reading *reading, int folder)
{
    struct pass *pass = reading->pass;
    const struct tree_digest *tree = pass->tree;
    const struct msg_copy_options *options = &tree->request->options;
    struct group *group = &pass->group;
    struct digest sum = {0};
    bool cached = !group->unsettled && !tree->has_mac && !options->owners && !options->acls;
    digest_add_chunk(&group->key, tree->at_source, tree->modeless,
                     (struct digest){.low = tree->may_reveal != NULL});
    pass->guarded = false;
    if (group->count && !reading->unsure && !(cached && digest_cache_get(group->key, &sum))) {
        reading->unsure = !read_group(reading, folder, &sum);
        if (cached && !reading->unsure && !pass->guarded)
            digest_cache_put(group->key, sum);
    }
    reading->folder->entries.low += sum.low;
    reading->folder->entries.high += sum.high;
    group->count = group->names.size = 0;
    group->key = (struct digest){0};
    group->unsettled = false;
}

static bool add_file(struct pass *pass, int folder, const char *name, const struct stat *status)
{
    const struct tree_digest *tree = pass->tree;
    /* A file's names are linked only if the walk meets them all. Files of /proc misstate sizes. */
    if (tree->at_source && (status->st_nlink > 1 || (disk_flags(status) & DISK_DATALESS) ||
                            (!status->st_blocks && !traits_of(pass, folder, status).local)))
        return false;
    buffer_add_varint(&pass->facts, (uint64_t)status->st_size);
    add_time(pass, status);
    if (tree->request->overwrite)
        join_group(pass, folder, name, status);
    return true;
}

static bool add_link(struct pass *pass, int folder, const char *name, const struct stat *status)
{
    const struct msg_job_request *request = pass->tree->request;
    add_time(pass, status);
    if (request->overwrite)
        ownership_summarise(folder, name, status, &request->options, &pass->facts);
    ssize_t length =
        readlinkat(folder, name, (char *)buffer_room(&pass->facts, LIMIT_PATH), LIMIT_PATH);
    pass->facts.size += length < 0 ? 0 : (size_t)length;
    return length >= 0;
}

static void begin_facts(struct pass *pass, const char *name, const struct stat *status)
{
    pass->facts.size = 0;
    buffer_add(&pass->facts, name, strlen(name) + 1);
    buffer_add(&pass->facts,
               S_ISREG(status->st_mode)   ? "f"
               : S_ISDIR(status->st_mode) ? "d"
                                          : "l",
               1);
}

static bool add_entry(struct reading *reading, int folder, const char *name,
                      const struct stat *status)
{
    struct pass *pass = reading->pass;
    begin_facts(pass, name, status);
    if (S_ISDIR(status->st_mode))
        scan_keep_name(&reading->subfolders, name);
    else if (S_ISREG(status->st_mode)
                 ? !add_file(pass, folder, name, status)
                 : !S_ISLNK(status->st_mode) || !add_link(pass, folder, name, status))
        return false;
    reading->folder->own.files += !S_ISDIR(status->st_mode);
    reading->folder->own.bytes += S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    digest_add_chunk(&reading->folder->entries, 0, 0,
                     digest_of(pass->facts.data, pass->facts.size));
    return true;
}

static bool visit(void *context, int folder, const char *name, const struct stat *status)
{
    struct reading *reading = context;
    struct pass *pass = reading->pass;
    struct tree_digest *tree = pass->tree;
    size_t length = (size_t)(stpcpy(stpcpy(reading->end, "/"), name) - pass->path);
    tree->entries++;
    enum tree_entry kind = tree->admit(tree->context, folder, name, pass->path, status);
    if (kind == TREE_UNSURE ||
        (kind == TREE_COUNTED &&
         (!status || length > LIMIT_PATH || !add_entry(reading, folder, name, status))))
        reading->unsure = true;
    if (pass->group.count == GROUP_FILES)
        end_group(reading, folder);
    pass->stopped = kind == TREE_STOP;
    return !pass->stopped;
}

static struct tree_folder *new_folder(struct pass *pass)
{
    struct tree_digest *tree = pass->tree;
    struct tree_folder *folder = arena_alloc(&tree->arena, sizeof *folder);
    folder->path = arena_text(&tree->arena, pass->path);
    folder->entries.low = 1;
    tree->bytes += sizeof *folder + TREE_NODE_BYTES + strlen(pass->path);
    tsearch(folder, &tree->folders, compare_paths);
    return folder;
}

static struct tree_folder *read_folder(struct pass *pass, unsigned depth);

/* False if one of them has no digest. */
static bool add_subfolders(struct reading *reading, unsigned depth)
{
    struct pass *pass = reading->pass;
    struct tree_folder *folder = reading->folder, **last = &folder->child;
    bool sure = true;
    for (const char *name = NULL; (name = scan_next_name(&reading->subfolders, name));) {
        stpcpy(stpcpy(reading->end, "/"), name);
        struct tree_folder *child = read_folder(pass, depth + 1);
        sure = sure && child && child->all.low;
        if (!child)
            continue;
        *last = child;
        last = &child->sibling;
        digest_add_chunk(&folder->all, 1, 0, child->all);
        folder->sum.files += child->sum.files;
        folder->sum.bytes += child->sum.bytes;
    }
    return sure;
}

/* Of pass->path. A folder is closed before those in it are read, to save descriptors. */
static struct tree_folder *read_folder(struct pass *pass, unsigned depth)
{
    struct tree_digest *tree = pass->tree;
    if (pass->stopped || tree->bytes > TREE_DIGEST_BYTES_MAX || depth >= PATH_DEPTH_MAX) {
        tree->cut = true;
        return NULL;
    }
    const char *leaf;
    struct stat status;
    int parent = tree->enter(tree->context, pass->path, &leaf);
    if (parent < 0 || fstatat(parent, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(status.st_mode))
        return NULL;
    pass->top = depth == 1 ? status.st_dev : pass->top;
    struct tree_folder *folder = new_folder(pass);
    begin_facts(pass, path_leaf(pass->path), &status);
    add_time(pass, &status);
    bool sure = add_metadata(pass, parent, leaf, &status);
    folder->all = digest_of(pass->facts.data, pass->facts.size);

    struct reading reading = {.pass = pass, .folder = folder, .end = strchr(pass->path, '\0')};
    bool enters = !tree->request->options.one_file_system || status.st_dev == pass->top;
    struct scan scan = {
        .visit = visit, .context = &reading, .has_partials = tree->tidies ? &reading.unsure : NULL};
    int fd = enters ? openat(parent, leaf, OPEN_FLAGS | O_DIRECTORY) : -1;
    if (enters && (fd < 0 || !scan_folder(fd, ".", &scan)))
        reading.unsure = tree->cut = true;
    end_group(&reading, fd);
    if (fd >= 0)
        close(fd);
    folder->sum = folder->own;
    sure = add_subfolders(&reading, depth) && sure && !reading.unsure;
    *reading.end = '\0';
    buffer_free(&reading.subfolders);
    digest_add_chunk(&folder->all, 0, 0, folder->entries);
    folder->all.low = sure ? folder->all.low | 1 : 0;
    folder->entries.low = reading.unsure ? 0 : folder->entries.low | 1;
    return folder;
}

struct tree_folder *tree_digest_add(struct tree_digest *tree, const char *name,
                                    const char *location, const struct access *access)
{
    struct tree_folder *top = tree_digest_find(tree, name);
    if (top)
        return top;
    struct pass *pass = memory_zeroed(sizeof *pass);
    pass->tree = tree;
    pass->access = access;
    pass->began = time(NULL);
    pass->location = memory_zeroed(strlen(location) + sizeof pass->path);
    pass->below = stpcpy(pass->location, location);
    pass->name_length = (size_t)(stpcpy(pass->path, name) - pass->path);
    top = read_folder(pass, 1);
    buffer_free(&pass->facts);
    buffer_free(&pass->group.names);
    buffer_free(&pass->xattrs.values);
    free(pass->location);
    free(pass);
    return top;
}
