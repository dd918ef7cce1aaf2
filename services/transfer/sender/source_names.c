#include "services/transfer/sender/source_names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/share.h"

/* A folder that has no copy is listed only to find what has moved into it. */
#define NEW_NAMES_MAX 1000000

struct lister {
    struct survey_client *survey;
    dev_t top;
    uint64_t count;
    bool stopped;
    struct buffer mount_points; /* their last names */
    char path[LIMIT_PATH + PATH_LISTED_NAME_MAX + 2];
};

/* The reading of one folder. */
struct reading {
    struct lister *lister;
    char *end; /* of its path */
    bool tells_entries, partial;
    struct buffer subfolders;
};

static void add(struct lister *lister, struct msg_survey_name name)
{
    lister->count++;
    if (!lister->stopped && !survey_client_add_name(lister->survey, lister->path, name))
        lister->stopped = true;
}

static void add_kind(struct lister *lister, enum name_kind kind)
{
    add(lister, (struct msg_survey_name){.kind = kind});
}

static void add_entry(struct lister *lister, const struct stat *status, bool named)
{
    struct msg_survey_name name = {.named = named,
                                   .kind = S_ISREG(status->st_mode)   ? NAME_FILE
                                           : S_ISDIR(status->st_mode) ? NAME_FOLDER
                                           : S_ISLNK(status->st_mode) ? NAME_LINK
                                                                      : NAME_KEPT};
    if (name.kind == NAME_FILE) {
        name.size = (uint64_t)status->st_size;
        name.mtime = status->st_mtime;
        name.mtime_ns = (uint64_t)stat_modified(status).tv_nsec;
    }
    add(lister, name);
}

static enum admission admit(struct lister *lister, int folder, const char *name,
                            const struct stat *status)
{
    struct survey_client *survey = lister->survey;
    lister->stopped = lister->stopped || survey->question->closed;
    return filter_admit(survey->filter, survey->root, folder, name, lister->path, status);
}

static bool visit(void *context, int folder, const char *name, const struct stat *status)
{
    struct reading *reading = context;
    struct lister *lister = reading->lister;
    if (!status && errno == ENOENT)
        return true;
    size_t length = (size_t)(stpcpy(stpcpy(reading->end, "/"), name) - lister->path);
    enum admission admission = admit(lister, folder, name, status);
    if (admission == HIDDEN || admission == EXCLUDED)
        return !lister->stopped;
    if (!status || length > LIMIT_PATH) {
        reading->partial = true;
    } else if (admission == OWN_OUTPUT) {
        add_kind(lister, NAME_KEPT);
    } else {
        if (reading->tells_entries)
            add_entry(lister, status, false);
        if (S_ISDIR(status->st_mode))
            scan_keep_name(&reading->subfolders, name);
    }
    return !lister->stopped;
}

/* An unmounted volume leaves a folder, in which programs may have written since. */
static bool lacks_volume(struct lister *lister)
{
    struct survey_client *survey = lister->survey;
    const struct home *home = survey->job->ctx->home;
    char *location = survey_client_locate(survey->root, lister->path);
    struct error error;
    bool missing = !survey->job->request.options.force && share_has_volume(home, location) &&
                   !share_check_volume(home, location, &error);
    free(location);
    if (missing)
        question_tell(survey->question,
                      &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                             .path = lister->path,
                                             .reason = error.text,
                                             .cause = CAUSE_NO_VOLUME});
    survey->question->walk->failures += missing;
    return missing;
}

/* Some systems remove a mount point when its volume goes. */
static void keep_lost_mount_points(struct lister *lister)
{
    char *end = strchr(lister->path, '\0');
    for (const char *name = NULL; (name = scan_next_name(&lister->mount_points, name));) {
        size_t length = (size_t)(stpcpy(stpcpy(end, "/"), name) - lister->path);
        char *location = survey_client_locate(lister->survey->root, lister->path);
        if (length <= LIMIT_PATH && share_has_volume(lister->survey->job->ctx->home, location) &&
            !exclude_matches(&lister->survey->filter->exclude, lister->path, true) &&
            lstat(location, &(struct stat){0}) < 0 && lacks_volume(lister))
            add_kind(lister, NAME_KEPT);
        free(location);
    }
    *end = '\0';
}

/* False if not all of the folder at lister->path could be read. */
static bool read_entries(struct reading *reading, bool *entered)
{
    struct lister *lister = reading->lister;
    struct survey_client *survey = lister->survey;
    const char *leaf;
    struct stat status;
    int parent = reader_enter(&survey->reader, survey->root, lister->path, &leaf);
    if (parent < 0 || fstatat(parent, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (disk_flags(&status) & DISK_DATALESS))
        return false;
    *entered = filter_enters(survey->filter, lister->top, &status);
    bool whole = !*entered || scan_folder(parent, leaf,
                                          &(struct scan){.visit = visit,
                                                         .context = reading,
                                                         .folders_only = !reading->tells_entries});
    *reading->end = '\0';
    return whole && !reading->partial;
}

static void list_folder(struct lister *lister, unsigned depth, bool is_new)
{
    const struct tree_folder *known = tree_digest_find(&lister->survey->tree, lister->path);
    uint8_t match = known ? known->match : FOLDER_DIFFERS;
    is_new = is_new || match == FOLDER_ABSENT;
    if (match == FOLDER_SAME || (is_new && lister->count > NEW_NAMES_MAX))
        return;
    struct reading reading = {.lister = lister,
                              .end = strchr(lister->path, '\0'),
                              .tells_entries = match != FOLDER_SAME_ENTRIES};
    bool entered = false;
    bool whole = depth < PATH_DEPTH_MAX && read_entries(&reading, &entered);
    whole = whole && !(entered && lacks_volume(lister));
    if (!whole) {
        add_kind(lister, NAME_KEPT);
    } else if (entered && reading.tells_entries) {
        if (!is_new)
            keep_lost_mount_points(lister);
        add_kind(lister, NAME_LISTED);
    }
    for (const char *name = NULL;
         whole && !lister->stopped && (name = scan_next_name(&reading.subfolders, name));) {
        stpcpy(stpcpy(reading.end, "/"), name);
        list_folder(lister, depth + 1, is_new);
    }
    *reading.end = '\0';
    buffer_free(&reading.subfolders);
}

static void list_named(struct lister *lister, const struct selection *beneath, unsigned depth,
                       bool gone);

static void list_selected(struct lister *lister, const struct selection *selection, unsigned depth,
                          bool gone)
{
    char *end = strchr(lister->path, '\0');
    if (selection->count && lacks_volume(lister))
        return;
    for (size_t i = 0; i < selection->count && !lister->stopped; i++) {
        const struct selection *child = &selection->children[i];
        if ((size_t)(end - lister->path) + 1 + strlen(child->name) > LIMIT_PATH)
            continue;
        stpcpy(stpcpy(end, "/"), child->name);
        list_named(lister, selection_beneath(child), depth + 1, gone);
    }
    *end = '\0';
}

/* For a path beneath a source that the job names. `gone` if a folder above it is. */
static void list_named(struct lister *lister, const struct selection *beneath, unsigned depth,
                       bool gone)
{
    struct survey_client *survey = lister->survey;
    const char *leaf;
    struct stat status;
    int folder = gone ? -1 : reader_enter(&survey->reader, survey->root, lister->path, &leaf);
    bool found = folder >= 0 && fstatat(folder, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;
    gone = gone || (folder >= 0 && !found && errno == ENOENT);
    if (folder >= 0 && admit(lister, folder, leaf, found ? &status : NULL) != ADMITTED)
        return;
    bool has_children = beneath && beneath->count;
    if (gone && has_children)
        list_selected(lister, beneath, depth, true);
    else if (gone && !lacks_volume(lister))
        add(lister, (struct msg_survey_name){.kind = NAME_GONE, .named = true});
    if (!found ||
        (has_children && !S_ISDIR(status.st_mode) && !survey->job->request.paths_may_vanish))
        return;
    add_entry(lister, &status, true);
    if (!S_ISDIR(status.st_mode) || !filter_enters(survey->filter, lister->top, &status))
        return;
    if (beneath)
        list_selected(lister, beneath, depth, false);
    else
        list_folder(lister, depth, false);
}

static bool find_entry(void *context, int folder, const char *name, const struct stat *status)
{
    struct reading *reading = context;
    stpcpy(stpcpy(reading->end, "/"), name);
    return admit(reading->lister, folder, name, status) != ADMITTED;
}

static bool is_empty(struct lister *lister)
{
    struct survey_client *survey = lister->survey;
    struct reading reading = {.lister = lister, .end = strchr(lister->path, '\0')};
    const char *leaf;
    int parent = reader_enter(&survey->reader, survey->root, lister->path, &leaf);
    bool empty =
        parent >= 0 &&
        scan_folder(parent, leaf, &(struct scan){.visit = find_entry, .context = &reading});
    *reading.end = '\0';
    return empty;
}

static void list_root(struct lister *lister, const struct source_root *root, bool is_new)
{
    const struct selection *selection = lister->survey->question->walk->selection;
    const struct tree_folder *known = tree_digest_find(&lister->survey->tree, root->name);
    struct stat status;
    if (!survey_client_take_root(lister->survey, root, &status) || !status.st_mode ||
        (known && known->match == FOLDER_SAME) || (selection && !S_ISDIR(status.st_mode)))
        return;
    stpcpy(lister->path, root->name);
    lister->top = status.st_dev;
    add_entry(lister, &status, true);
    if (!S_ISDIR(status.st_mode))
        return;
    if (is_empty(lister))
        add_kind(lister, NAME_EMPTY);
    if (selection)
        list_selected(lister, selection, 1, false);
    else
        list_folder(lister, 1, is_new);
}

bool source_names_add(struct survey_client *survey, uint64_t *count)
{
    const struct filter *filter = survey->filter;
    struct lister *lister = memory_zeroed(sizeof *lister);
    lister->survey = survey;
    share_list_mount_points(survey->job->ctx->home, &lister->mount_points);
    /* A source that has no copy matters only if files may have moved into it from another. */
    for (int is_new = 0; is_new <= (lister->count != 0); is_new++) {
        for (size_t i = 0; i < filter->root_count && !lister->stopped; i++) {
            if ((survey->root_matches[i] == FOLDER_ABSENT) == is_new)
                list_root(lister, &filter->roots[i], is_new);
        }
    }
    bool ok = !lister->stopped;
    *count = lister->count;
    buffer_free(&lister->mount_points);
    free(lister);
    return ok;
}
