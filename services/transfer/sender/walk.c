#include "services/transfer/sender/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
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
#include "services/transfer/disk/sorted_names.h"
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
    dev_t top;                         /* the volume of the root */
    const struct selection *selection; /* of the entry in hand */
    void *link_groups;                 /* a tsearch tree */
    size_t link_bytes;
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
    item_set_root(item, walker->root);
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
    walker->walk->failures++;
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

/* A link brings no attributes, so names are linked only if their sidecars agree. */
static uint64_t hash_sidecar(struct walker *walker, int folder, const char *name)
{
    struct buffer list = {0};
    if (filter_has_mac(&walker->walk->filter))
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
    struct sorted_names sorted = {0};
    struct buffer later = {0}; /* names of folders, each with its NUL */
    while (!walker->stopped) {
        const char *entry = sorted_names_next(&sorted, entries);
        if (!entry && errno)
            fail_errno(walker, "cannot read all of the folder at the source");
        if (!entry)
            break;
        if (strcmp(entry, ".") == 0 || strcmp(entry, "..") == 0 || path_is_reserved(entry))
            continue;
        stpcpy(end == walker->path ? end : stpcpy(end, "/"), entry);
        if (depth > OPEN_DEPTH_MAX && is_subfolder(fd, entry))
            buffer_add(&later, entry, strlen(entry) + 1);
        else
            visit(walker, fd, entry, parent, depth + 1);
        *end = '\0';
    }
    sorted_names_free(&sorted);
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

static void visit_tree(struct walker *walker, int folder, const char *name, struct item *parent,
                       unsigned depth);

static void visit_subfolder(struct walker *walker, int folder, const char *name,
                            struct item *parent, unsigned depth)
{
    if (is_subfolder(folder, name))
        visit_tree(walker, folder, name, parent, depth);
    else
        count_entry(walker);
}

/* Visits only what the job names in the folder at walker->path. */
static void read_selected(struct walker *walker, struct item *parent, unsigned depth)
{
    const struct selection *selection = walker->selection;
    char *end = walker->path + strlen(walker->path);
    for (size_t i = 0; i < selection->count && !walker->stopped; i++) {
        stpcpy(stpcpy(end, "/"), selection->children[i].name);
        walker->selection = selection_beneath(&selection->children[i]);
        visit_by_path(walker, visit_tree, parent, depth + 1);
    }
    *end = '\0';
    walker->selection = selection;
}

/* False if the folder itself is not to be sent. */
static bool enter_folder(struct walker *walker, int folder, const char *name,
                         const struct stat *status, struct item *item, unsigned depth)
{
    struct walk *walk = walker->walk;
    if (depth == 1)
        walker->top = status->st_dev;
    if (!filter_enters(&walk->filter, walker->top, status))
        return true;
    enum walk_need need =
        walk->need ? walk->need(walk->need_context, walker->root, walker->path, status) : WALK_ALL;
    if (need == WALK_NOTHING) {
        count_entry(walker);
        return false;
    }
    if (!walker->selection)
        return read_folder(walker, folder, name, need == WALK_ALL ? visit_tree : visit_subfolder,
                           item, depth);
    read_selected(walker, item, depth);
    return true;
}

static void send_entry(struct walker *walker, int folder, const char *name,
                       const struct stat *status, struct item *parent, unsigned depth)
{
    struct item *item = make_item(walker, folder, name, status);
    if (!item)
        return;
    /* Before what it holds is delivered: the scheduler follows `parent` upwards. */
    item->parent = parent;
    if (!S_ISDIR(status->st_mode) || enter_folder(walker, folder, name, status, item, depth))
        add(walker, item);
    else
        item_free(item);
}

static void leave_out(struct walker *walker, enum admission admission, unsigned depth)
{
    if (admission == OWN_OUTPUT)
        warn(walker, "left out: it is where this job writes");
    else if (admission == EXCLUDED && depth == 1 && walker->walk->filter.root_count == 1)
        warn(walker, "nothing was sent: --exclude leaves out the source itself");
    else
        count_entry(walker);
}

static void visit_tree(struct walker *walker, int folder, const char *name, struct item *parent,
                       unsigned depth)
{
    struct filter *filter = &walker->walk->filter;
    const struct msg_job_request *request = filter->request;
    struct stat status;
    bool found = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    int cause = errno;
    bool may_vanish =
        depth > 1 && request->paths.count && (request->paths_may_vanish || request->options.mirror);
    enum admission admission =
        filter_admit(filter, walker->root, folder, name, walker->path, found ? &status : NULL);
    errno = cause;
    if (admission != ADMITTED || (!found && cause == ENOENT && may_vanish)) {
        leave_out(walker, admission, depth);
    } else if (!found) {
        fail_errno(walker, "cannot read the source");
    } else if (depth > PATH_DEPTH_MAX || strlen(walker->path) > LIMIT_PATH) {
        fail_too_deep(walker);
    } else if (!folder_check_downloaded(&status, "cannot read the source", &walker->error)) {
        fail(walker, &walker->error);
    } else if (walker->selection && !S_ISDIR(status.st_mode) &&
               (depth == 1 || (walker->selection->count && !request->paths_may_vanish))) {
        errno = ENOTDIR;
        fail_errno(walker, "cannot read the paths that are listed beneath it");
    } else {
        send_entry(walker, folder, name, &status, parent, depth);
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

static void visit_root(struct walker *walker, visitor *visit)
{
    const struct source_root *root = walker->root,
                             *first = filter_find_source(&walker->walk->filter, root->name);
    walker->selection = walker->walk->selection;
    stpcpy(walker->path, root->name);
    if (first == root) {
        visit_by_path(walker, visit, NULL, 1);
        return;
    }
    char *path = memory_format("%s/%s", root->base, root->inner);
    error_fail(&walker->error, CAUSE_EXISTS, "%s was not sent: an earlier source has its name",
               path);
    if (!filter_is_same_source(path, first))
        fail(walker, &walker->error);
    free(path);
}

static void run(struct walk *walk, visitor *visit)
{
    struct walker walker = {.walk = walk, .delivered = clock_ms()};
    TAILQ_INIT(&walker.batch);
    reader_init(&walker.reader, NULL);
    for (size_t i = 0; i < walk->filter.root_count && !walker.stopped; i++) {
        walker.root = &walk->filter.roots[i];
        visit_root(&walker, visit);
    }
    deliver(&walker);
    reader_free(&walker.reader);
    memory_free_tree(&walker.link_groups);
}

void walk_tree(struct walk *walk)
{
    run(walk, visit_tree);
}

void walk_list(struct walk *walk)
{
    run(walk, visit_listing);
}
