#include "services/transfer/sender/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/sender/source.h"

/* Items go to the streams in batches, unless the disk is slow to give them. */
#define BATCH_ITEMS 256
#define BATCH_MS 2
#define TREE_NODE_BYTES 48

struct walker {
    struct walk *walk;
    const struct origin *origin;
    struct items batch;
    size_t batched;
    int64_t delivered;
    bool stopped;
    void *families, *names; /* tsearch trees */
    size_t family_bytes;
    struct error error;
    char path[LIMIT_PATH + NAME_MAX + 2], target[LIMIT_PATH + 1];
};

typedef void visitor(struct walker *walker, int folder, const char *name, struct item *parent,
                     unsigned depth);

static void deliver(struct walker *walker)
{
    if (!walker->walk->deliver(walker->walk->context, &walker->batch))
        walker->stopped = true;
    walker->batched = 0;
    walker->delivered = clock_ms();
}

/* An entry that is left out counts too, or a long run of them would keep the walk from hearing that
 * it is to stop. */
static void count_entry(struct walker *walker)
{
    if (++walker->batched >= BATCH_ITEMS || clock_ms() - walker->delivered >= BATCH_MS)
        deliver(walker);
}

static void add(struct walker *walker, struct item *item)
{
    item->origin = walker->origin;
    TAILQ_INSERT_TAIL(&walker->batch, item, link);
    count_entry(walker);
}

static void tell(struct walker *walker, const char *kind, const char *reason)
{
    add(walker, item_new_note(
                    &(struct msg_job_note){.kind = kind, .path = walker->path, .reason = reason}));
}

static void tell_errno(struct walker *walker, const char *what)
{
    error_system(&walker->error, "%s", what);
    tell(walker, "error", walker->error.text);
}

static int compare_families(const void *left, const void *right)
{
    const struct family *a = left, *b = right;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return (a->device > b->device) - (a->device < b->device);
}

static void join_family(struct walker *walker, struct item *item, const struct stat *status)
{
    struct family key = {.device = status->st_dev, .inode = status->st_ino};
    struct family **known = (struct family **)tfind(&key, &walker->families, compare_families);
    if (known) {
        item->family = *known;
        item->entry.type = ENTRY_HARDLINK;
    } else if (walker->family_bytes < WALK_FAMILY_BYTES_MAX) {
        item->family = arena_alloc(&walker->walk->families, sizeof key);
        *item->family = key;
        tsearch(item->family, &walker->families, compare_families);
        /* The ledger will keep the path. */
        walker->family_bytes += sizeof key + TREE_NODE_BYTES + strlen(walker->path) + 1;
        if (walker->family_bytes >= WALK_FAMILY_BYTES_MAX)
            tell(walker, "warning", "too many hard links to track: later ones arrive as copies");
    }
}

static bool read_link(struct walker *walker, int folder, const char *name)
{
    ssize_t length = readlinkat(folder, name, walker->target, sizeof walker->target - 1);
    walker->target[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

/* Calls `visit` for each entry, with walker->path extended by its name. False if the folder cannot
 * be opened. */
static bool read_folder(struct walker *walker, int folder, const char *name, visitor *visit,
                        struct item *parent, unsigned depth)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        tell_errno(walker, "cannot read the folder");
        if (fd >= 0)
            close(fd);
        return false;
    }
    char *end = walker->path + strlen(walker->path);
    while (!walker->stopped) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry && errno)
            tell_errno(walker, "cannot read all of the folder");
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            path_is_temporary(entry->d_name))
            continue;
        stpcpy(end == walker->path ? end : stpcpy(end, "/"), entry->d_name);
        visit(walker, fd, entry->d_name, parent, depth + 1);
        *end = '\0';
    }
    closedir(entries);
    return true;
}

static bool is_excluded(const struct walker *walker, bool is_folder)
{
    for (size_t i = 0; i < walker->walk->exclude.count; i++) {
        if (path_matches(walker->walk->exclude.items[i], walker->path, is_folder))
            return true;
    }
    return false;
}

static struct item *make_item(struct walker *walker, int folder, const char *name,
                              const struct stat *status)
{
    struct item *item = NULL;
    if (S_ISREG(status->st_mode)) {
        item = item_new(ENTRY_FILE, walker->path, "", status);
        if (status->st_nlink > 1)
            join_family(walker, item, status);
    } else if (S_ISDIR(status->st_mode)) {
        item = walker->walk->dry_run ? NULL : item_new(ENTRY_FOLDER, walker->path, "", status);
    } else if (!S_ISLNK(status->st_mode)) {
        tell(walker, "warning", "skipped: it is a FIFO, a socket or a device");
    } else if (read_link(walker, folder, name)) {
        item = item_new(ENTRY_SYMLINK, walker->path, walker->target, status);
    } else {
        tell_errno(walker, "cannot read the link");
    }
    return item;
}

static void visit_tree(struct walker *walker, int folder, const char *name, struct item *parent,
                       unsigned depth)
{
    struct stat status;
    bool found = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    int cause = errno;
    if (is_excluded(walker, found && S_ISDIR(status.st_mode))) {
        count_entry(walker);
        return;
    }
    errno = cause;
    if (!found) {
        tell_errno(walker, "cannot read the source");
    } else if (depth > PATH_DEPTH_MAX || strlen(walker->path) > LIMIT_PATH) {
        tell(walker, "error", "its path is over the limit of 512 folders or 4095 bytes");
    } else {
        struct item *item = make_item(walker, folder, name, &status);
        /* Before what it holds is delivered: the ledger follows these links upwards. */
        if (item)
            item->parent = parent;
        bool readable =
            !S_ISDIR(status.st_mode) || read_folder(walker, folder, name, visit_tree, item, depth);
        if (item && readable)
            add(walker, item);
        else if (item)
            item_free(item);
    }
}

static void visit_listing(struct walker *walker, int folder, const char *name, struct item *parent,
                          unsigned depth)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        tell_errno(walker, "cannot read it");
    } else if (depth == 1 && S_ISDIR(status.st_mode)) {
        *walker->path = '\0';
        read_folder(walker, folder, name, visit_listing, parent, depth);
    } else {
        bool link = S_ISLNK(status.st_mode) && read_link(walker, folder, name);
        const char *other = S_ISDIR(status.st_mode) ? "folder" : link ? "link" : "other";
        struct msg_job_note note = {.kind = "entry",
                                    .path = walker->path,
                                    .reason = link ? walker->target : "",
                                    .type = S_ISREG(status.st_mode) ? "file" : other,
                                    .size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
                                    .mode = status.st_mode & 07777,
                                    .mtime = status.st_mtim.tv_sec};
        add(walker, item_new_note(&note));
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void visit_origin(struct walker *walker, visitor *visit)
{
    const struct origin *origin = walker->origin;
    stpcpy(walker->path, origin->name);
    if (tfind(origin->name, &walker->names, compare_names)) {
        error_set(&walker->error, FAULT_FAILED,
                  "%s/%s was not sent: an earlier source has its name", origin->base,
                  origin->inner);
        tell(walker, "error", walker->error.text);
        return;
    }
    tsearch(origin->name, &walker->names, compare_names);
    int base = source_open_base(origin);
    if (base < 0) {
        tell_errno(walker, "cannot read the source");
        return;
    }
    struct folder folder;
    const char *leaf;
    folder_init(&folder, base);
    if (folder_enter(&folder, origin->inner, &leaf, &walker->error) < 0)
        tell(walker, "error", walker->error.text);
    else
        visit(walker, folder.fd, leaf, NULL, 1);
    folder_free(&folder);
    close(base);
}

static void keep(void *node)
{
    (void)node;
}

static void run(struct walk *walk, visitor *visit)
{
    struct walker walker = {.walk = walk, .delivered = clock_ms()};
    TAILQ_INIT(&walker.batch);
    for (size_t i = 0; i < walk->origin_count && !walker.stopped; i++) {
        walker.origin = &walk->origins[i];
        visit_origin(&walker, visit);
    }
    deliver(&walker);
    tdestroy(walker.families, keep);
    tdestroy(walker.names, keep);
}

void walk_tree(struct walk *walk)
{
    run(walk, visit_tree);
}

void walk_list(struct walk *walk)
{
    run(walk, visit_listing);
}
