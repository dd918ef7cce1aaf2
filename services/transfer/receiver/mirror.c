#include "services/transfer/receiver/mirror.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/share.h"

/* An ordinary name, so that after a crash the file is an extra like any other. */
#define ASIDE_PREFIX "fourwire-moving-"

struct mirror *mirror_new(struct survey_view *view)
{
    struct destination *dest = view->dest;
    struct mirror *mirror = memory_zeroed(sizeof *mirror);
    mirror->view = view;
    mirror->plan = (struct mirror_plan){.view = view, .removal = &mirror->removal};
    mirror->removal = (struct removal){.folder = &view->folder,
                                       .location = dest->path,
                                       .trash = trash_new_like(dest->trash),
                                       .fixed = &mirror->fixed,
                                       .owner = &dest->owner,
                                       .home = dest->job->ctx->home,
                                       .peer = dest->job->request.peer,
                                       .has_sidecars = view->has_mac,
                                       .keeps_times = true,
                                       .batches = dest->can_batch};
    destination_init_folder(dest, &mirror->target);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    mirror_moves_free(&mirror->moves);
    mirror_plan_free(&mirror->plan);
    trash_free(mirror->removal.trash);
    folder_free(&mirror->target);
    arena_free(&mirror->arena);
    free(mirror);
}

static bool is_dry_run(const struct mirror *mirror)
{
    return mirror->view->dest->job->request.dry_run;
}

bool mirror_prepare(struct mirror *mirror, struct error *error)
{
    const struct job *job = mirror->view->dest->job;
    share_fixed_places(
        &(struct share_query){job->ctx->home, job->config, job->request.peer, &mirror->arena},
        &mirror->fixed);
    if (!mirror_plan_make(&mirror->plan, error))
        return false;
    mirror_moves_want(&mirror->moves, &mirror->plan);
    mirror->view->findings.has_extras = mirror->plan.extras.size || mirror->plan.untidy.size;
    return true;
}

static bool refuse_many(const char *where, uint64_t going, uint64_t files, struct error *error)
{
    return error_fail(
        error, CAUSE_REFUSED,
        "nothing was changed: the mirror would remove %" PRIu64 " of the %" PRIu64
        " files in %.300s; see them with --dry-run, and pass --force if that is meant",
        going, files > going ? files : going, where);
}

static bool refuse_more(uint64_t going, uint64_t lately, uint64_t files, struct error *error)
{
    return error_fail(error, CAUSE_REFUSED,
                      "the mirror has just moved %" PRIu64 " of %" PRIu64
                      " files to the trash, and stopped before %" PRIu64
                      " more; if that is meant, send the folder once with --mirror --force",
                      lately, files, going);
}

/* For each source, and for all together. The copy is counted only as far as it takes to tell. */
static bool check_amount(struct mirror_plan *plan, struct error *error)
{
    size_t count;
    const struct mirror_extra *extras = mirror_plan_extras(plan, &count);
    uint64_t going = 0, files = plan->view->unchanged;
    for (size_t i = 0; i < count; i++) {
        bool goes = !extras[i].taken && !S_ISDIR(extras[i].mode);
        extras[i].root->going += goes;
        going += goes;
        if (extras[i].root->empty && !extras[i].taken)
            return error_fail(error, CAUSE_REFUSED,
                              "nothing was changed: the source %.300s is empty; pass --force to "
                              "empty its copy too",
                              extras[i].root->path);
    }
    uint64_t lately = going ? plan->view->dest->job->request.options.removed_lately : 0;
    going += lately;
    files += lately;
    for (const struct mirror_name *root = plan->first; going >= MIRROR_MANY && root;
         root = root->next) {
        if (root->root != root)
            continue;
        uint64_t own = mirror_plan_count(plan, root->path, 2 * going);
        if (root->going >= MIRROR_MANY && own < 2 * root->going)
            return refuse_many(root->path, root->going, own, error);
        files += own + (root->kind == NAME_FILE || root->kind == NAME_LINK);
    }
    return going < MIRROR_MANY || files >= 2 * going ||
           (lately ? refuse_more(going - lately, lately, files, error)
                   : refuse_many("the copies", going, files, error));
}

/* So that the file is still the peer's own under its new name, whenever the node may crash. */
static void note_sender(struct mirror *mirror, const char *path, const char *to)
{
    struct survey_view *view = mirror->view;
    struct buffer batch = {0};
    const char *leaf;
    if (!view->dest->in_inbox || folder_enter(&view->folder, path, &leaf, &(struct error){0}) < 0 ||
        !destination_may_reveal(view->dest, &view->folder, path, view->folder.fd, leaf))
        return;
    destination_note_sender(view->dest, &view->folder, to, view->folder.fd, leaf, &batch);
    destination_store_senders(view->dest, &batch);
    buffer_free(&batch);
}

/* A move that fails is no error: the file is then sent, and the old one removed. */
static bool rename_extra(struct mirror *mirror, const struct mirror_extra *extra, const char *path,
                         const char *to)
{
    struct stat expected = mirror_plan_status(extra);
    note_sender(mirror, path, to);
    mirror->target.sync_made = true; /* or a power cut could leave the file with no way to it */
    return removal_move(&mirror->removal, path, &expected, &mirror->target, to, &(struct error){0});
}

/* What it replaces goes to the trash only now, when the new contents are at hand. */
static bool move(struct mirror *mirror, struct mirror_name *name, const char *path)
{
    struct mirror_extra *extra = name->from;
    if (!is_dry_run(mirror) && !((!name->outdated || removal_take(&mirror->removal, name->path,
                                                                  NULL, &(struct error){0})) &&
                                 rename_extra(mirror, extra, path, name->path)))
        return false;
    struct stat status = mirror_plan_status(extra);
    extra->gone = true;
    mirror->view->findings.moved++;
    survey_view_tell(mirror->view, CHANGE_MOVED, name->path, &status, extra->path);
    return true;
}

static void remove_extra(struct mirror *mirror, struct mirror_extra *extra)
{
    struct survey_view *view = mirror->view;
    struct stat status = mirror_plan_status(extra);
    struct error error;
    bool is_folder = S_ISDIR(extra->mode);
    extra->gone = true;
    if (is_dry_run(mirror) ||
        (is_folder ? removal_take_folder(&mirror->removal, extra->path, &error)
                   : removal_take(&mirror->removal, extra->path, &status, &error))) {
        view->findings.removed += !is_folder;
        survey_view_tell(view, extra->in_the_way ? CHANGE_IN_THE_WAY : CHANGE_GONE, extra->path,
                         &status, NULL);
    } else if (error.cause == CAUSE_CHANGED || (is_folder && error.cause == CAUSE_EXISTS)) {
        survey_view_warn(view, extra->path, error.text);
    } else if (error.cause != CAUSE_NOT_FOUND) {
        survey_view_fail(view, extra->path, &error);
    }
}

/* A file that cannot take its new name until the way is cleared. */
struct waiting {
    struct mirror_name *name;
    const char *path; /* where it is meanwhile */
};

/* Out of what is to be cleared, into the top of its copy. */
static const char *set_aside(struct mirror *mirror, struct mirror_extra *extra)
{
    char unique[17];
    random_hex(unique, sizeof unique);
    const char *aside =
        arena_format(&mirror->arena, "%s/" ASIDE_PREFIX "%s", extra->root->path, unique);
    if (!is_dry_run(mirror) &&
        (extra->root->cleared || !rename_extra(mirror, extra, extra->path, aside)))
        return NULL;
    extra->gone = true;
    return aside;
}

/* Makes the folders that many files are to move into, with one sync for all. */
static bool make_targets(struct mirror *mirror, struct error *error)
{
    size_t count = 0;
    for (const struct mirror_name *name = mirror->plan.first; name; name = name->next)
        count += name->from != NULL;
    if (is_dry_run(mirror) || !removal_is_many(&mirror->removal, count))
        return true;
    mirror->target.sync_made = false;
    for (const struct mirror_name *name = mirror->plan.first; name && !mirror->view->stopping;
         name = name->next) {
        const char *leaf;
        if (name->from && !mirror_plan_is_cleared(&mirror->plan, name->path))
            folder_enter(&mirror->target, name->path, &leaf, &(struct error){0});
    }
    mirror->removal.unsynced = true;
    return removal_finish(&mirror->removal, error);
}

static void move_free_files(struct mirror *mirror, struct buffer *later)
{
    for (struct mirror_name *name = mirror->plan.first; name && !mirror->view->stopping;
         name = name->next) {
        if (!name->from)
            continue;
        struct waiting waiting = {name, name->from->path};
        if (!mirror_plan_is_cleared(&mirror->plan, name->path))
            move(mirror, name, waiting.path);
        else if (!name->from->in_the_way || (waiting.path = set_aside(mirror, name->from)))
            buffer_add(later, &waiting, sizeof waiting);
    }
}

static bool is_due(const struct mirror_extra *extra, bool only_in_the_way)
{
    return !extra->gone && (extra->in_the_way || !only_in_the_way);
}

/* The files in groups and then the folders, so that few syncs keep them in order. */
static bool remove_extras(struct mirror *mirror, bool only_in_the_way, struct error *error)
{
    size_t count;
    struct mirror_extra *extras = mirror_plan_extras(&mirror->plan, &count);
    const char **group = (const char **)memory_resize(NULL, REMOVAL_GROUP, sizeof *group);
    bool ok = true;
    for (size_t next = 0, end = 0; ok && end < count && !mirror->view->stopping;) {
        size_t files = 0;
        for (; end < count && files < REMOVAL_GROUP; end++) {
            if (is_due(&extras[end], only_in_the_way) && !S_ISDIR(extras[end].mode))
                group[files++] = extras[end].path;
        }
        ok = is_dry_run(mirror) || removal_expect(&mirror->removal, group, files, error);
        for (; ok && next < end && !mirror->view->stopping; next++) {
            if (is_due(&extras[next], only_in_the_way) && !S_ISDIR(extras[next].mode))
                remove_extra(mirror, &extras[next]);
        }
    }
    free((void *)group);
    for (size_t i = 0; ok && i < count && !mirror->view->stopping; i++) {
        if (is_due(&extras[i], only_in_the_way))
            remove_extra(mirror, &extras[i]);
    }
    return ok;
}

bool mirror_begin(struct mirror *mirror, struct error *error)
{
    struct survey_view *view = mirror->view;
    mirror_moves_pair(&mirror->moves, &mirror->plan);
    if (!view->dest->job->request.options.force && !check_amount(&mirror->plan, &mirror->refusal) &&
        !is_dry_run(mirror)) {
        *error = mirror->refusal;
        return false;
    }
    for (const char *path = NULL;
         !is_dry_run(mirror) && (path = scan_next_name(&mirror->plan.untidy, path));)
        removal_evict(&mirror->removal, path);
    if (!make_targets(mirror, error))
        return false;
    struct buffer later = {0};
    move_free_files(mirror, &later);
    bool ok = remove_extras(mirror, true, error);
    /* The folder last entered may be one that has just gone. */
    folder_forget(&view->folder);
    folder_forget(&mirror->target);
    const struct waiting *waiting = (const struct waiting *)(void *)later.data;
    for (size_t i = 0; i < later.size / sizeof *waiting && !view->stopping; i++) {
        struct mirror_extra *extra = waiting[i].name->from;
        extra->gone = false;
        if (!move(mirror, waiting[i].name, waiting[i].path))
            extra->path = waiting[i].path;
    }
    buffer_free(&later);
    return ok && removal_finish(&mirror->removal, error);
}

bool mirror_end(struct mirror *mirror, struct error *error)
{
    struct destination *dest = mirror->view->dest;
    if (!destination_sync_rest(dest)) {
        *error = dest->error;
        return false;
    }
    if (!remove_extras(mirror, false, error))
        return false;
    for (const char *path = NULL;
         !is_dry_run(mirror) && (path = scan_next_name(&mirror->plan.untidy, path));)
        removal_tidy(&mirror->removal, path);
    if (!mirror->refusal.fault)
        return removal_finish(&mirror->removal, error);
    mirror->view->flush(mirror->view->context);
    *error = mirror->refusal;
    return false;
}

bool mirror_foresee(const struct mirror *mirror, const char *path, enum verdict *verdict)
{
    const struct mirror_name *name = mirror_plan_find(&mirror->plan, path);
    *verdict = name && name->from ? VERDICT_SAME : VERDICT_WANT;
    return *verdict == VERDICT_SAME || mirror_plan_is_cleared(&mirror->plan, path);
}
