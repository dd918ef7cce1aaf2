#include "services/transfer/receiver/mirror_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"

#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/sidecar.h"

#define TREE_NODE_BYTES 48

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct mirror_name *)a)->path, ((const struct mirror_name *)b)->path);
}

struct mirror_name *mirror_plan_find(const struct mirror_plan *plan, const char *path)
{
    struct mirror_name *const *found = (struct mirror_name *const *)tfind(
        &(struct mirror_name){.path = path}, &plan->names, compare_paths);
    return found ? *found : NULL;
}

void mirror_plan_free(struct mirror_plan *plan)
{
    memory_free_tree(&plan->names);
    buffer_free(&plan->extras);
    buffer_free(&plan->untidy);
    arena_free(&plan->arena);
}

struct stat mirror_plan_status(const struct mirror_extra *extra)
{
    struct stat status = {.st_mode = extra->mode, .st_size = (off_t)extra->size};
    stat_set_modified(&status, extra->mtime);
    return status;
}

static bool check_memory(const struct mirror_plan *plan, struct error *error)
{
    return plan->bytes <= SURVEY_MEMORY_MAX ||
           error_fail(error, CAUSE_LIMIT,
                      "nothing was changed: the names in the folders that differ are over the "
                      "limit of %zu MiB; mirror the folders in it one at a time",
                      SURVEY_MEMORY_MAX >> 20);
}

/* `root` is NULL for a source. */
static struct mirror_name *find_or_add(struct mirror_plan *plan, const char *path,
                                       struct mirror_name *root)
{
    struct mirror_name *name = mirror_plan_find(plan, path);
    if (name)
        return name;
    name = arena_alloc(&plan->arena, sizeof *name);
    *name = (struct mirror_name){
        .path = arena_text(&plan->arena, path), .root = root ? root : name, .kind = NAME_FOLDER};
    tsearch(name, &plan->names, compare_paths);
    *(plan->last ? &plan->last->next : &plan->first) = name;
    plan->last = name;
    plan->bytes += sizeof *name + TREE_NODE_BYTES + strlen(path);
    return name;
}

bool mirror_plan_add(struct mirror_plan *plan, const char *path, const struct msg_survey_name *told,
                     struct error *error)
{
    bool is_root = !strchr(path, '/');
    struct mirror_name *root = plan->last ? plan->last->root : NULL;
    /* A source comes first, and then all that is beneath it. */
    if (told->kind > NAME_EMPTY || (is_root && told->kind == NAME_GONE) ||
        (!is_root && (!root || !path_beneath(path, root->path))))
        return error_fail(error, CAUSE_PROTOCOL, "the peer listed '%.300s' out of turn", path);
    /* A folder must be read before those in it, though it is called complete after its entries. */
    if (!is_root && told->kind <= NAME_FOLDER && !told->named) {
        char folder[LIMIT_PATH + 1];
        text_copy(folder, (size_t)(path_leaf(path) - path), path);
        find_or_add(plan, folder, root);
    }
    struct mirror_name *name = find_or_add(plan, path, is_root ? NULL : root);
    name->named = name->named || told->named;
    name->listed = name->listed || told->kind == NAME_LISTED;
    name->empty = name->empty || told->kind == NAME_EMPTY;
    if (told->kind == NAME_KEPT)
        name->kept = plan->has_kept = true;
    if (told->kind <= NAME_GONE) {
        name->kind = (uint8_t)told->kind;
        name->is_entry = !told->named;
        name->size = told->size;
        name->mtime = told->mtime;
        name->mtime_ns = (uint32_t)told->mtime_ns;
    }
    return check_memory(plan, error);
}

/* Whether the path, or a folder above it, passes the test. */
static bool is_beneath(const struct mirror_plan *plan, const char *path,
                       bool (*test)(const struct mirror_plan *, const char *, bool is_above))
{
    char prefix[LIMIT_PATH + 1];
    text_copy(prefix, sizeof prefix, path);
    for (bool is_above = false; !test(plan, prefix, is_above); is_above = true) {
        char *slash = strrchr(prefix, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return true;
}

static bool is_cleared(const struct mirror_plan *plan, const char *path, bool is_above)
{
    (void)is_above;
    const struct mirror_name *name = mirror_plan_find(plan, path);
    return name && name->cleared;
}

bool mirror_plan_is_cleared(const struct mirror_plan *plan, const char *path)
{
    return is_beneath(plan, path, is_cleared);
}

static bool is_spared(const struct mirror_plan *plan, const char *path, bool is_above)
{
    const struct mirror_name *name = plan->has_kept ? mirror_plan_find(plan, path) : NULL;
    return (name && name->kept) || (is_above && exclude_matches(&plan->view->exclude, path, true));
}

/* A folder that its parent's reading did not meet is never looked up: FUSE would remember another
 * spelling's entry under that name, even once that has gone. */
static bool is_absent(const struct mirror_plan *plan, const char *path, bool is_above)
{
    (void)is_above;
    const struct mirror_name *name = mirror_plan_find(plan, path);
    return name && name->is_entry && !name->present;
}

static bool is_absent_above(const struct mirror_plan *plan, const char *path, bool is_above)
{
    return is_above && is_absent(plan, path, true);
}

static bool is_over(const struct mirror_plan *plan)
{
    return plan->view->stopping || plan->bytes > SURVEY_MEMORY_MAX;
}

static size_t count_extras(const struct mirror_plan *plan)
{
    return plan->extras.size / sizeof(struct mirror_extra);
}

/* The reading of one folder of the copy. */
struct reading {
    struct mirror_plan *plan;
    struct mirror_name *root;
    const char *path;
    dev_t device;
    bool is_extra;         /* and so is all that it holds */
    bool stays;            /* something in it does */
    struct buffer folders; /* the paths of those that are extras */
};

static void add_extra(struct reading *reading, const char *path, const struct stat *status,
                      size_t first)
{
    struct mirror_plan *plan = reading->plan;
    struct mirror_extra extra = {.path = arena_text(&plan->arena, path),
                                 .root = reading->root,
                                 .size = (uint64_t)status->st_size,
                                 .mtime = stat_modified(status),
                                 .mode = status->st_mode,
                                 .first = first};
    buffer_add(&plan->extras, &extra, sizeof extra);
    plan->bytes += sizeof extra + strlen(path);
}

/* Marks an extra, with what it holds, if it is in the place of an entry of the source. */
static void mark_in_the_way(struct mirror_plan *plan, size_t index, struct mirror_name *name)
{
    struct mirror_extra *extras = mirror_plan_extras(plan, &(size_t){0});
    if (!name || name->kind == NAME_GONE)
        return;
    name->cleared = true;
    for (size_t i = extras[index].first; i <= index; i++)
        extras[i].in_the_way = true;
}

/* The peer does not learn the names, because it may not list the inbox. */
static bool was_sent_by_peer(struct reading *reading, int folder, const char *path)
{
    struct mirror_plan *plan = reading->plan;
    struct survey_view *view = plan->view;
    if (destination_may_reveal(view->dest, &view->folder, path, folder, path_leaf(path)))
        return true;
    if (!plan->told_of_others)
        survey_view_warn(view, reading->root->path,
                         "some files that the source lacks stay: in an inbox, a node removes only "
                         "what it sent, and what nobody has changed since");
    plan->told_of_others = true;
    return false;
}

static void note_extra(struct reading *reading, int folder, const char *path,
                       const struct stat *status, struct mirror_name *name)
{
    struct mirror_plan *plan = reading->plan;
    const char *refusal = removal_refusal(plan->removal, folder, reading->device, path, status);
    if (refusal && !plan->view->dest->in_inbox) {
        char *reason = memory_format("not removed: %s", refusal);
        survey_view_warn(plan->view, path, reason);
        free(reason);
    }
    if (refusal || (!S_ISDIR(status->st_mode) && !was_sent_by_peer(reading, folder, path))) {
        reading->stays = true;
    } else if (S_ISDIR(status->st_mode)) {
        scan_keep_name(&reading->folders, path);
    } else {
        add_extra(reading, path, status, count_extras(plan));
        mark_in_the_way(plan, count_extras(plan) - 1, name);
    }
}

static void compare_file(struct destination *dest, struct mirror_name *name,
                         const struct stat *status)
{
    struct msg_entry time = {.mtime = name->mtime, .mtime_ns = name->mtime_ns};
    name->outdated =
        name->kind == NAME_FILE && S_ISREG(status->st_mode) && !dest->job->request.options.update &&
        ((uint64_t)status->st_size != name->size || !volume_has_time(&dest->volume, status, &time));
    name->present = !name->outdated;
}

/* For an entry of the folder last entered. */
static void examine(struct reading *reading, int folder, const char *path,
                    const struct stat *status)
{
    struct mirror_plan *plan = reading->plan;
    struct mirror_name *name = reading->is_extra ? NULL : mirror_plan_find(plan, path);
    if (!status || strlen(path) > LIMIT_PATH || (name && name->kept) ||
        !survey_view_admits(plan->view, folder, path_leaf(path), path, status)) {
        /* A sidecar goes with its owner. */
        reading->stays = reading->stays || !status || !plan->view->has_mac ||
                         !sidecar_is_attached(folder, path_leaf(path), plan->view->dest->access);
        if (name)
            name->present = true;
    } else if (!name || name->kind == NAME_GONE ||
               S_ISDIR(status->st_mode) != (name->kind == NAME_FOLDER)) {
        note_extra(reading, folder, path, status, name);
    } else {
        compare_file(plan->view->dest, name, status);
    }
}

static bool visit(void *context, int folder, const char *name, const struct stat *status)
{
    struct reading *reading = context;
    char *path = memory_format("%s/%s", reading->path, name);
    examine(reading, folder, path, status);
    free(path);
    return !is_over(reading->plan);
}

/* A copy that is missing, or is something else, holds no extras. */
static void fail_unless_absent(struct reading *reading, const char *path, const struct error *error)
{
    struct survey_view *view = reading->plan->view;
    reading->stays = true;
    if (error->cause != CAUSE_NOT_FOUND && error->cause != CAUSE_WRONG_TYPE &&
        error->cause != CAUSE_NAME_COLLISION && !is_over(reading->plan) &&
        !(view->dest->in_inbox && reading->is_extra))
        survey_view_fail(view, path, error);
}

static void read_folder(struct reading *reading);

/* In the inbox, an empty folder goes only if the peer's job made it, or a job left it unfinished.
 */
static bool may_remove_folder(struct mirror_plan *plan, const char *path, bool held_extras,
                              struct stat *status)
{
    struct survey_view *view = plan->view;
    int fd = folder_enter_all(&view->folder, path, &(struct error){0});
    return fd >= 0 && fstat(fd, status) == 0 &&
           (held_extras || (status->st_mode & 01777) == METADATA_NEW_FOLDER ||
            destination_made_folder(view->dest, &view->folder, path));
}

/* After the folder that holds them is closed. */
static void add_extra_folders(struct reading *reading)
{
    struct mirror_plan *plan = reading->plan;
    for (const char *path = NULL; (path = scan_next_name(&reading->folders, path));) {
        struct reading inner = {
            .plan = plan, .root = reading->root, .path = path, .is_extra = true};
        size_t first = count_extras(plan);
        struct stat status;
        inner.stays = is_over(plan) || path_depth(path) > PATH_DEPTH_MAX;
        if (!inner.stays)
            read_folder(&inner);
        if (inner.stays || !may_remove_folder(plan, path, count_extras(plan) > first, &status)) {
            reading->stays = true;
            continue;
        }
        add_extra(reading, path, &status, first);
        mark_in_the_way(plan, count_extras(plan) - 1,
                        reading->is_extra ? NULL : mirror_plan_find(plan, path));
    }
    buffer_free(&reading->folders);
}

static void read_folder(struct reading *reading)
{
    struct mirror_plan *plan = reading->plan;
    struct folder *folder = &plan->view->folder;
    struct error error;
    int fd = folder_enter_all(folder, reading->path, &error);
    reading->device = folder->device;
    plan->merges_names = plan->merges_names || (fd >= 0 && !disk_names_are_exact(fd));
    bool untidy = false;
    struct scan scan = {.visit = visit, .context = reading, .has_partials = &untidy};
    if (fd < 0 || (!scan_folder(fd, ".", &scan) &&
                   !folder_fail(&error, "cannot read the folder at the destination")))
        fail_unless_absent(reading, reading->path, &error);
    if (untidy && !reading->is_extra)
        scan_keep_name(&plan->untidy, reading->path);
    add_extra_folders(reading);
}

/* With --one-file-system, a volume that is mounted in the copy is left alone. It looks at the
 * folder `name` itself, or else at the one that holds it. */
static bool is_on_own_volume(struct mirror_plan *plan, const struct mirror_name *name, bool itself)
{
    struct folder *folder = &plan->view->folder;
    const char *leaf;
    struct error ignored;
    if (!plan->view->dest->job->request.options.one_file_system || name == name->root ||
        folder_enter_all(folder, name->root->path, &ignored) < 0)
        return true;
    dev_t top = folder->device;
    int fd = itself ? folder_enter_all(folder, name->path, &ignored)
                    : folder_enter(folder, name->path, &leaf, &ignored);
    return fd < 0 || folder->device == top;
}

static void examine_named(struct mirror_plan *plan, struct mirror_name *name)
{
    struct reading reading = {.plan = plan, .root = name->root};
    struct folder *folder = &plan->view->folder;
    const char *leaf;
    struct stat status;
    struct error error;
    int fd = folder_enter(folder, name->path, &leaf, &error);
    if (fd < 0 || fstatat(fd, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    plan->merges_names = plan->merges_names || !disk_names_are_exact(fd);
    reading.device = folder->device;
    if (folder_check_name(folder, leaf, &error))
        examine(&reading, fd, name->path, &status);
    add_extra_folders(&reading);
}

struct spelling {
    char *folded;
    struct mirror_name *name;
};

static int compare_spellings(const void *a, const void *b)
{
    return strcmp(((const struct spelling *)a)->folded, ((const struct spelling *)b)->folded);
}

/* On a volume that merges letter case, the extra `a` is in the way of the source's `A`. */
static void find_other_spellings(struct mirror_plan *plan)
{
    struct buffer list = {0};
    for (struct mirror_name *name = plan->first; name && !is_over(plan); name = name->next) {
        const char *leaf;
        if (name->present || name->outdated || name->cleared || name->kept ||
            name->kind == NAME_GONE || is_beneath(plan, name->path, is_absent_above))
            continue;
        int fd = folder_enter(&plan->view->folder, name->path, &leaf, &(struct error){0});
        if (fd < 0 || !(volume_merges_case(folder_volume(&plan->view->folder)) ||
                        fstatat(fd, leaf, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0))
            continue;
        struct spelling spelling = {path_fold(name->path, strlen(name->path)), name};
        if (spelling.folded)
            buffer_add(&list, &spelling, sizeof spelling);
    }
    struct spelling *spellings = (struct spelling *)(void *)list.data;
    size_t count = list.size / sizeof *spellings, extra_count;
    const struct mirror_extra *extras = mirror_plan_extras(plan, &extra_count);
    if (count)
        qsort(spellings, count, sizeof *spellings, compare_spellings);
    for (size_t i = 0; count && i < extra_count; i++) {
        struct spelling key = {.folded = path_fold(extras[i].path, strlen(extras[i].path))};
        const struct spelling *found =
            key.folded ? bsearch(&key, spellings, count, sizeof key, compare_spellings) : NULL;
        mark_in_the_way(plan, i, found ? found->name : NULL);
        free(key.folded);
    }
    for (size_t i = 0; i < count; i++)
        free(spellings[i].folded);
    buffer_free(&list);
}

bool mirror_plan_make(struct mirror_plan *plan, struct error *error)
{
    for (struct mirror_name *name = plan->first; name && !is_over(plan); name = name->next) {
        if ((!name->named && !name->listed) || is_beneath(plan, name->path, is_spared))
            continue;
        if (name->named && is_on_own_volume(plan, name, false))
            examine_named(plan, name);
        if (name->listed && name->kind == NAME_FOLDER && !is_beneath(plan, name->path, is_absent) &&
            is_on_own_volume(plan, name, true))
            read_folder(&(struct reading){.plan = plan, .root = name->root, .path = name->path});
    }
    if (plan->merges_names && plan->extras.size)
        find_other_spellings(plan);
    return check_memory(plan, error);
}

struct count {
    struct mirror_plan *plan;
    const char *path;
    uint64_t files, enough;
    struct buffer folders;
};

static bool count_entry(void *context, int folder, const char *name, const struct stat *status)
{
    struct count *count = context;
    struct survey_view *view = count->plan->view;
    char *path = memory_format("%s/%s", count->path, name);
    if (status && survey_view_admits(view, folder, name, path, status)) {
        if (S_ISDIR(status->st_mode))
            scan_keep_name(&count->folders, path);
        else
            count->files += destination_may_reveal(view->dest, &view->folder, path, folder, name);
    }
    free(path);
    return count->files < count->enough && !view->stopping;
}

uint64_t mirror_plan_count(struct mirror_plan *plan, const char *path, uint64_t enough)
{
    struct count count = {.plan = plan, .path = path, .enough = enough};
    int fd = path_depth(path) > PATH_DEPTH_MAX
                 ? -1
                 : folder_enter_all(&plan->view->folder, path, &(struct error){0});
    if (fd >= 0)
        scan_folder(fd, ".", &(struct scan){.visit = count_entry, .context = &count});
    for (const char *inner = NULL;
         count.files < enough && (inner = scan_next_name(&count.folders, inner));)
        count.files += mirror_plan_count(plan, inner, enough - count.files);
    buffer_free(&count.folders);
    return count.files;
}
