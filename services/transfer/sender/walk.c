#include "services/transfer/sender/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/sender/reader.h"

/* Items go to the streams in batches, unless the disk is slow to give them. */
#define BATCH_ITEMS 256
#define BATCH_MS 2
#define TREE_NODE_BYTES 48
/* Deeper than this, a folder is closed before those in it are read, to save descriptors. */
#define OPEN_DEPTH_MAX 16

struct walker {
    struct walk *walk;
    const struct source_root *root;
    struct items batch;
    size_t batched;
    int64_t delivered;
    bool stopped;
    bool asked, has_mac;       /* the answer of walk->has_mac */
    void *link_groups, *names; /* tsearch trees */
    size_t link_bytes;
    struct exclude exclude;
    struct reader reader;
    struct error error;
    char path[LIMIT_PATH + PATH_LISTED_NAME_MAX + 2], target[LIMIT_PATH + 1];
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
    item->root = walker->root;
    TAILQ_INSERT_TAIL(&walker->batch, item, link);
    count_entry(walker);
}

static void warn(struct walker *walker, const char *reason)
{
    add(walker,
        item_new_note(&(struct msg_job_note){
            .kind = job_note_kind_name(NOTE_WARNING), .path = walker->path, .reason = reason}));
}

static void fail(struct walker *walker, const struct error *error)
{
    add(walker, item_new_note(&(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                                     .path = walker->path,
                                                     .reason = error->text,
                                                     .cause = error->cause}));
}

static void fail_errno(struct walker *walker, const char *what)
{
    folder_fail(&walker->error, what);
    fail(walker, &walker->error);
}

static void fail_too_deep(struct walker *walker)
{
    error_fail(&walker->error, CAUSE_LIMIT,
               "its path is over the limit of 512 folders or 4095 bytes");
    fail(walker, &walker->error);
}

static int compare_link_groups(const void *left, const void *right)
{
    const struct link_group *a = left, *b = right;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    if (a->sidecar != b->sidecar)
        return a->sidecar < b->sidecar ? -1 : 1;
    return (a->device > b->device) - (a->device < b->device);
}

static bool has_mac(struct walker *walker)
{
    if (!walker->asked && walker->walk->has_mac)
        walker->has_mac = walker->walk->has_mac(walker->walk->context);
    walker->asked = true;
    return walker->has_mac;
}

/* It goes as its owner's attributes, or is left out with its owner. */
static bool is_sidecar(struct walker *walker, int folder, const char *name)
{
    return sidecar_has_prefix(name) && has_mac(walker) &&
           sidecar_is_attached(folder, name, walker->root->access);
}

/* A link brings no attributes, so names are linked only if their sidecars agree. */
static uint64_t hash_sidecar(struct walker *walker, int folder, const char *name)
{
    struct buffer list = {0};
    if (has_mac(walker))
        sidecar_read(folder, name, walker->root->access, &list);
    uint64_t hash = list.size ? digest_of(list.data, list.size).low : 0;
    buffer_free(&list);
    return hash;
}

static void join_link_group(struct walker *walker, struct item *item, const struct stat *status,
                            uint64_t sidecar)
{
    struct link_group key = {.device = status->st_dev, .inode = status->st_ino, .sidecar = sidecar};
    struct link_group **known =
        (struct link_group **)tfind(&key, &walker->link_groups, compare_link_groups);
    if (known) {
        item->group = *known;
        item->entry.type = ENTRY_HARDLINK;
    } else if (walker->link_bytes < WALK_LINK_BYTES_MAX) {
        item->group = arena_alloc(&walker->walk->link_groups, sizeof key);
        *item->group = key;
        tsearch(item->group, &walker->link_groups, compare_link_groups);
        /* The scheduler will keep the path. */
        walker->link_bytes += sizeof key + TREE_NODE_BYTES + strlen(walker->path) + 1;
        if (walker->link_bytes >= WALK_LINK_BYTES_MAX)
            warn(walker, "too many hard links to track: later ones arrive as copies");
    }
}

static bool read_link(struct walker *walker, int folder, const char *name)
{
    ssize_t length = readlinkat(folder, name, walker->target, sizeof walker->target - 1);
    walker->target[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

/* Visits walker->path, reaching it from its source's top. */
static void visit_by_path(struct walker *walker, visitor *visit, struct item *parent,
                          unsigned depth)
{
    const char *leaf;
    /* A listing's paths leave out the name of its source. */
    char *named = walker->walk->lists_all && depth > 1
                      ? memory_format("%s/%s", walker->root->name, walker->path)
                      : NULL;
    int folder = reader_enter(&walker->reader, walker->root, named ? named : walker->path, &leaf);
    if (folder < 0)
        fail(walker, &walker->reader.error);
    else
        visit(walker, folder, leaf, parent, depth);
    free(named);
}

static bool is_subfolder(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

/* Calls `visit` for each entry, with walker->path extended by its name. False if the folder cannot
 * be opened. */
static bool read_folder(struct walker *walker, int folder, const char *name, visitor *visit,
                        struct item *parent, unsigned depth)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        fail_errno(walker, "cannot read the folder at the source");
        if (fd >= 0)
            close(fd);
        return false;
    }
    char *end = walker->path + strlen(walker->path);
    struct buffer later = {0}; /* names of folders, each with its NUL */
    while (!walker->stopped) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry && errno)
            fail_errno(walker, "cannot read all of the folder at the source");
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            path_is_reserved(entry->d_name))
            continue;
        stpcpy(end == walker->path ? end : stpcpy(end, "/"), entry->d_name);
        if (depth > OPEN_DEPTH_MAX && is_subfolder(fd, entry->d_name))
            buffer_add(&later, entry->d_name, strlen(entry->d_name) + 1);
        else
            visit(walker, fd, entry->d_name, parent, depth + 1);
        *end = '\0';
    }
    closedir(entries);
    for (size_t at = 0; at < later.size && !walker->stopped; at += strlen(end)) {
        stpcpy(stpcpy(end, "/"), (const char *)later.data + at);
        visit_by_path(walker, visit, parent, depth + 1);
    }
    *end = '\0';
    buffer_free(&later);
    return true;
}

static struct item *make_item(struct walker *walker, int folder, const char *name,
                              const struct stat *status)
{
    struct item *item = NULL;
    if (S_ISREG(status->st_mode)) {
        item = item_new(ENTRY_FILE, walker->path, "", status);
        if (status->st_nlink > 1)
            join_link_group(walker, item, status, hash_sidecar(walker, folder, name));
    } else if (S_ISDIR(status->st_mode)) {
        item = item_new(ENTRY_FOLDER, walker->path, "", status);
    } else if (!S_ISLNK(status->st_mode)) {
        warn(walker, "skipped: it is a FIFO, a socket or a device");
    } else if (read_link(walker, folder, name)) {
        item = item_new(ENTRY_SYMLINK, walker->path, walker->target, status);
    } else {
        fail_errno(walker, "cannot read the link at the source");
    }
    return item;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct source_root *)a)->name, ((const struct source_root *)b)->name);
}

/* The first source with that name, or NULL. */
static const struct source_root *find_by_name(const struct walker *walker, const char *name)
{
    const struct source_root *const *found = (const struct source_root *const *)tfind(
        &(struct source_root){.name = name}, &walker->names, compare_names);
    return found ? *found : NULL;
}

/* A destination inside the source holds the job's own output, under its sources' names. */
static bool is_own_output(const struct walker *walker, int folder, const char *name)
{
    const struct walk *walk = walker->walk;
    if (!walk->destination || !find_by_name(walker, name))
        return false;
    struct digest destination = walk->destination(walk->context);
    return destination.low && digest_equal(destination, folder_identity(folder));
}

static void visit_tree(struct walker *walker, int folder, const char *name, struct item *parent,
                       unsigned depth)
{
    struct stat status;
    bool found = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    int cause = errno;
    if (!access_allows(walker->root->access, folder, name, found ? &status : NULL) ||
        (depth > 1 && is_sidecar(walker, folder, name))) {
        count_entry(walker);
        return;
    }
    if (exclude_matches(&walker->exclude, walker->path, found && S_ISDIR(status.st_mode))) {
        if (depth == 1 && walker->walk->root_count == 1)
            warn(walker, "nothing was sent: --exclude leaves out the source itself");
        count_entry(walker);
        return;
    }
    if (depth > 1 && is_own_output(walker, folder, name)) {
        warn(walker, "left out: it is where this job writes");
        return;
    }
    errno = cause;
    if (!found) {
        fail_errno(walker, "cannot read the source");
    } else if (depth > PATH_DEPTH_MAX || strlen(walker->path) > LIMIT_PATH) {
        fail_too_deep(walker);
    } else if (!folder_check_downloaded(&status, "cannot read the source", &walker->error)) {
        fail(walker, &walker->error);
    } else {
        struct item *item = make_item(walker, folder, name, &status);
        /* Before what it holds is delivered: the scheduler follows `parent` upwards. */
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
        fail_errno(walker, "cannot read it");
    } else if (!access_allows(walker->root->access, folder, name, &status)) {
        count_entry(walker);
    } else if (depth > PATH_DEPTH_MAX || strlen(walker->path) > LIMIT_PATH) {
        fail_too_deep(walker);
    } else if (depth == 1 && S_ISDIR(status.st_mode)) {
        *walker->path = '\0';
        read_folder(walker, folder, name, visit_listing, parent, depth);
    } else {
        bool link = S_ISLNK(status.st_mode) && read_link(walker, folder, name);
        enum note_type other = S_ISDIR(status.st_mode) ? NOTE_FOLDER
                               : link                  ? NOTE_LINK
                                                       : NOTE_OTHER;
        struct msg_job_note note = {
            .kind = job_note_kind_name(NOTE_ENTRY),
            .path = walker->path,
            .reason = link ? walker->target : "",
            .type = job_note_type_name(S_ISREG(status.st_mode) ? NOTE_FILE : other),
            .size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
            .mode = status.st_mode & 07777,
            .mtime = status.st_mtime};
        add(walker, item_new_note(&note));
        if (walker->walk->lists_all && S_ISDIR(status.st_mode))
            read_folder(walker, folder, name, visit_listing, parent, depth);
    }
}

static bool is_same_entry(const char *path, const struct source_root *root)
{
    struct stat a, b;
    char *other = memory_format("%s/%s", root->base, root->inner);
    bool same = lstat(path, &a) == 0 && lstat(other, &b) == 0 && a.st_dev == b.st_dev &&
                a.st_ino == b.st_ino;
    free(other);
    return same;
}

static const char *find_local_source(void *context, const char *path)
{
    char real[PATH_MAX];
    const struct source_root *root = find_by_name(context, path_leaf(path));
    if (root && is_same_entry(path, root))
        return root->name;
    root = realpath(path, real) ? find_by_name(context, path_leaf(real)) : NULL;
    return root && is_same_entry(real, root) ? root->name : NULL;
}

/* Only by its text: a peer must not learn which other paths exist here. */
static const char *find_shared_source(void *context, const char *path)
{
    const struct walk *walk = ((const struct walker *)context)->walk;
    const struct source_root *root = walk->roots;
    struct arena arena = {0};
    const char *known = path_tidy(walk->remote, &arena, &(struct error){0});
    if (*path == '/')
        known = strcmp(root->inner, ".") == 0
                    ? root->base
                    : arena_format(&arena, "%s/%s", root->base, root->inner);
    bool same = known && strcmp(path, known) == 0;
    arena_free(&arena);
    return same ? root->name : NULL;
}

static void visit_root(struct walker *walker, visitor *visit)
{
    const struct source_root *root = walker->root, *first = find_by_name(walker, root->name);
    stpcpy(walker->path, root->name);
    if (first == root) {
        visit_by_path(walker, visit, NULL, 1);
        return;
    }
    char *path = memory_format("%s/%s", root->base, root->inner);
    error_fail(&walker->error, CAUSE_EXISTS, "%s was not sent: an earlier source has its name",
               path);
    if (!is_same_entry(path, first))
        fail(walker, &walker->error);
    free(path);
}

static void run(struct walk *walk, visitor *visit)
{
    struct walker walker = {.walk = walk, .delivered = clock_ms()};
    TAILQ_INIT(&walker.batch);
    reader_init(&walker.reader, NULL);
    size_t names = 0;
    for (const struct source_root *root = walk->roots; root < walk->roots + walk->root_count;
         root++)
        names += *(const struct source_root **)tsearch(root, &walker.names, compare_names) == root;
    walker.exclude.find_source =
        names && walk->roots->held ? find_shared_source : find_local_source;
    walker.exclude.context = &walker;
    walker.exclude.cwd = walk->cwd;
    walker.exclude.one_source = names == 1;
    for (size_t i = 0; i < walk->exclude.count; i++)
        exclude_add(&walker.exclude, walk->exclude.items[i]);
    for (size_t i = 0; i < walk->root_count && !walker.stopped; i++) {
        walker.root = &walk->roots[i];
        visit_root(&walker, visit);
    }
    deliver(&walker);
    exclude_free(&walker.exclude);
    reader_free(&walker.reader);
    memory_free_tree(&walker.link_groups);
    memory_free_tree(&walker.names);
}

void walk_tree(struct walk *walk)
{
    run(walk, visit_tree);
}

void walk_list(struct walk *walk)
{
    run(walk, visit_listing);
}
