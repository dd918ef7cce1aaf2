#include "services/transfer/sender/scheduler.h"

#include "lib/base/memory.h"
#include "proto/change.h"
#include "proto/digest.h"

#define WARNINGS_MAX 10

void scheduler_init(struct scheduler *scheduler, const struct scheduler_options *options)
{
    *scheduler = (struct scheduler){
        .options = *options,
        .chunks = {.size = options->chunk_size,
                   .room = LIMIT_CHUNK,
                   .open_max = options->open_max ? options->open_max : LIMIT_SLOTS,
                   .tally = &scheduler->tally,
                   .extent = options->extent}};
    TAILQ_INIT(&scheduler->chunks.active);
    TAILQ_INIT(&scheduler->all);
    TAILQ_INIT(&scheduler->ready);
    TAILQ_INIT(&scheduler->to_open);
    TAILQ_INIT(&scheduler->deferred);
}

void scheduler_close_file(struct scheduler *scheduler, struct item *item)
{
    if (!item->file)
        return;
    if (item->file->fd >= 0)
        scheduler->options.close(item->file->fd);
    chunks_close(&scheduler->chunks, item->file);
}

void scheduler_free(struct scheduler *scheduler)
{
    for (struct item *item = TAILQ_FIRST(&scheduler->all), *next; item; item = next) {
        next = TAILQ_NEXT(item, all);
        scheduler_close_file(scheduler, item);
        item_free(item);
    }
    chunks_free(&scheduler->chunks);
    arena_free(&scheduler->link_paths);
}

bool scheduler_is_full(const struct scheduler *scheduler)
{
    return scheduler->count >= SCHEDULER_ITEMS_MAX || scheduler->cost >= SCHEDULER_BYTES_MAX;
}

void scheduler_queue(struct scheduler *scheduler, struct item *item, enum step step)
{
    item->step = step;
    TAILQ_INSERT_TAIL(step == STEP_OPEN && !item->file ? &scheduler->to_open : &scheduler->ready,
                      item, link);
}

bool scheduler_counts(const struct item *item)
{
    return item->step < STEP_NOTE && item->entry.type != ENTRY_FOLDER;
}

void scheduler_recount(struct scheduler *scheduler, struct item *item)
{
    scheduler->tally.bytes += item->entry.size - item->counted;
    item->counted = item->entry.size;
}

/* A later name of a file goes as a link to the one that arrived, if that was still this file. */
static void queue_link(struct scheduler *scheduler, struct item *item)
{
    struct link_group *group = item->group;
    if (group->all_failed) {
        group->all_failed = false;
        item->entry.type = ENTRY_FILE;
    } else if (!group->path) {
        item->sibling = group->waiting;
        group->waiting = item;
        return;
    } else {
        item->group = NULL;
        item->hash = group->hash;
        if (digest_equal(group->fingerprint, item->fingerprint))
            item->entry.target = group->path;
        else
            item->entry.type = ENTRY_FILE;
    }
    scheduler_queue(scheduler, item, STEP_OFFER);
}

static void release_links(struct scheduler *scheduler, const struct item *first, bool arrived)
{
    struct link_group *group = first->group;
    group->all_failed = !arrived;
    group->path = arrived ? arena_text(&scheduler->link_paths, first->entry.path) : NULL;
    group->fingerprint = first->fingerprint;
    group->hash = first->hash;
    while (group->waiting && (group->path || group->all_failed)) {
        struct item *next = group->waiting;
        group->waiting = next->sibling;
        queue_link(scheduler, next);
    }
}

static bool stays_open_to_its_owner(const struct item *folder)
{
    while (folder && (folder->entry.mode & (S_IRUSR | S_IXUSR)) == (S_IRUSR | S_IXUSR))
        folder = folder->parent;
    return !folder;
}

/* Returns the parent, if that now waits for nothing. */
static struct item *leave_parent(struct item *item, bool exists)
{
    struct item *parent = item->parent;
    item->parent = NULL;
    if (!parent)
        return NULL;
    parent->exists = parent->exists || exists;
    return !--parent->children && parent->closed ? parent : NULL;
}

/* A folder's mode and time are set last, when nothing more will be written in it. That changes
 * nothing in its parent, so the parent is queued at once, unless its mode would lock us out. */
static void queue_folders(struct scheduler *scheduler, struct item *folder)
{
    while (folder) {
        scheduler_queue(scheduler, folder,
                        !scheduler->options.dry_run        ? STEP_WHOLE
                        : scheduler->options.plans_folders ? STEP_OFFER
                                                           : STEP_PLAN);
        bool apart = folder->exists && !scheduler->options.has_sidecars &&
                     stays_open_to_its_owner(folder->parent);
        folder = apart ? leave_parent(folder, true) : NULL;
    }
}

void scheduler_add(struct scheduler *scheduler, struct item *item)
{
    TAILQ_INSERT_TAIL(&scheduler->all, item, all);
    scheduler->count++;
    scheduler->cost += item->cost;
    item->id = ++scheduler->next_id;
    item->closed = true;
    if (item->parent)
        item->parent->children++;
    scheduler->tally.files += scheduler_counts(item);
    scheduler->tally.failed += item->note && job_note_kind(item->note->kind) == NOTE_ERROR;
    scheduler_recount(scheduler, item);
    if (item->entry.type == ENTRY_HARDLINK)
        queue_link(scheduler, item);
    else if (item->entry.type != ENTRY_FOLDER)
        scheduler_queue(scheduler, item, item->step);
    else if (!item->children)
        queue_folders(scheduler, item);
}

static void finish_if_done(struct scheduler *scheduler)
{
    if (!scheduler->tally.counted || scheduler->held || scheduler->count || scheduler->finishing)
        return;
    scheduler->finishing = true;
    struct item *item = item_new(ENTRY_FILE, "", "", NULL);
    item->step = STEP_FINISH;
    scheduler_add(scheduler, item);
}

void scheduler_seal(struct scheduler *scheduler)
{
    scheduler->tally.counted = true;
    scheduler->held = false;
    finish_if_done(scheduler);
}

void scheduler_note(struct scheduler *scheduler, enum note_kind kind, const struct item *item,
                    enum cause cause, const char *reason)
{
    enum note_type type = item->entry.type == ENTRY_SYMLINK  ? NOTE_LINK
                          : item->entry.type == ENTRY_FOLDER ? NOTE_FOLDER
                                                             : NOTE_FILE;
    struct msg_job_note note = {.kind = job_note_kind_name(kind),
                                .path = item->entry.path,
                                .reason = reason,
                                .type = job_note_type_name(type),
                                .size = item->entry.size,
                                .cause = cause,
                                .at_destination = kind == NOTE_ERROR && !item->failed_here};
    if (kind == NOTE_PLAN || kind == NOTE_CHANGE)
        note.action = change_action(item->change);
    scheduler_add(scheduler, item_new_note(&note));
}

void scheduler_warn(struct scheduler *scheduler, const struct item *item, const char *reason)
{
    if (scheduler->warnings++ < WARNINGS_MAX)
        scheduler_note(scheduler, NOTE_WARNING, item, CAUSE_OTHER, reason);
}

void scheduler_stop_waiting(struct scheduler *scheduler, struct item *item)
{
    item->busy_since = 0;
    if (scheduler->waiter != item)
        return;
    scheduler->waiter = NULL;
    scheduler->options.waiting(scheduler->options.context, NULL, NULL);
}

void scheduler_settle(struct scheduler *scheduler, struct item *item, bool arrived)
{
    scheduler_close_file(scheduler, item);
    scheduler_stop_waiting(scheduler, item);
    if (scheduler_counts(item)) {
        scheduler->tally.files_done++;
        scheduler->tally.bytes_done += item->counted;
        if (arrived && item->entry.type != ENTRY_SYMLINK && scheduler->options.arrived)
            scheduler->options.arrived(scheduler->options.context, item);
    }
    if (item->group)
        release_links(scheduler, item, arrived && !item->entry.version);
    queue_folders(scheduler, leave_parent(item, arrived));
    TAILQ_REMOVE(&scheduler->all, item, all);
    scheduler->count--;
    scheduler->cost -= item->cost;
    item_free(item);
    finish_if_done(scheduler);
}

bool scheduler_is_small(const struct scheduler *scheduler, const struct item *item)
{
    return item->entry.type != ENTRY_FILE || (item->entry.size <= scheduler->options.chunk_size &&
                                              !item->memory && !scheduler->options.to_pipe);
}

static void open_file(struct scheduler *scheduler, struct item *item)
{
    item->id = ++scheduler->next_id;
    chunks_open(&scheduler->chunks, item);
}

static struct item *next_item(struct scheduler *scheduler, int64_t now)
{
    struct item *item = TAILQ_FIRST(&scheduler->to_open);
    if (item && chunks_want_file(&scheduler->chunks)) {
        TAILQ_REMOVE(&scheduler->to_open, item, link);
        open_file(scheduler, item);
        return item;
    }
    item = TAILQ_FIRST(&scheduler->deferred);
    struct items *from = item && item->due <= now ? &scheduler->deferred : &scheduler->ready;
    item = TAILQ_FIRST(from);
    if (item)
        TAILQ_REMOVE(from, item, link);
    return item;
}

static bool is_in_made_folder(const struct item *item)
{
    const struct item *folder = item->parent;
    while (folder && !folder->made)
        folder = folder->parent;
    return folder != NULL;
}

/* Nothing is in its place in a new folder, so a small file goes unasked. If something has appeared
 * after all, the receiver does not replace it, and the second try begins with an offer. */
static void skip_offer_if_fresh(const struct scheduler *scheduler, struct item *item)
{
    item->fresh = !item->tried && item->entry.type == ENTRY_FILE && is_in_made_folder(item);
    if (item->fresh && item->step == STEP_OFFER && scheduler_is_small(scheduler, item))
        item->step = STEP_WHOLE;
    item->tried = item->tried || item->step != STEP_OFFER;
}

/* Such a job saves the round trips of its offer and its finish. */
static bool is_whole_job(const struct scheduler *scheduler, const struct item *item)
{
    const struct scheduler_options *options = &scheduler->options;
    const struct msg_tally *tally = &scheduler->tally;
    return tally->counted && !scheduler->held && scheduler->count == 1 && tally->files == 1 &&
           !tally->failed && options->takes_alone && item->entry.type == ENTRY_FILE &&
           !item->memory && !item->no_blocks && !item->unsized && !item->entry.version &&
           !options->overwrite && !options->dry_run && !options->verbose && !options->by_content &&
           !options->to_pipe;
}

static void go_alone(struct scheduler *scheduler, struct item *item)
{
    bool first = item->step == STEP_OFFER && !item->tried;
    if (first && !scheduler_is_small(scheduler, item)) {
        item->step = STEP_OPEN;
        open_file(scheduler, item);
    } else if (first && item->entry.size <= SCHEDULER_ALONE_MAX) {
        item->step = STEP_WHOLE;
    } else if (item->step != STEP_END || item->file->failure.verdict) {
        return;
    }
    item->alone = item->tried = true;
    scheduler->awaits_alone = item->step != STEP_OPEN;
}

bool scheduler_take(struct scheduler *scheduler, int64_t now, struct request *out)
{
    if (scheduler->fatal.fault)
        return false;
    struct item *item = next_item(scheduler, now);
    if (!item)
        return chunks_take(&scheduler->chunks, out);
    skip_offer_if_fresh(scheduler, item);
    if (is_whole_job(scheduler, item))
        go_alone(scheduler, item);
    *out = (struct request){.step = item->step, .item = item};
    return true;
}
