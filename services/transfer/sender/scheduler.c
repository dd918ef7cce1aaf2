#include "services/transfer/sender/scheduler.h"

#include <stdio.h>

#include "lib/base/memory.h"
#include "proto/change.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/version_name.h"

#define WARNINGS_MAX 10

void scheduler_init(struct scheduler *scheduler, const struct scheduler_options *options)
{
    *scheduler = (struct scheduler){
        .options = *options,
        .chunks = {.size = options->chunk_size,
                   .open_max = options->open_max ? options->open_max : LIMIT_SLOTS,
                   .tally = &scheduler->tally,
                   .extent = options->extent}};
    TAILQ_INIT(&scheduler->chunks.active);
    TAILQ_INIT(&scheduler->all);
    TAILQ_INIT(&scheduler->ready);
    TAILQ_INIT(&scheduler->to_open);
    TAILQ_INIT(&scheduler->deferred);
}

static void close_file(struct scheduler *scheduler, struct item *item)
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
        close_file(scheduler, item);
        item_free(item);
    }
    chunks_free(&scheduler->chunks);
    arena_free(&scheduler->link_paths);
}

bool scheduler_is_full(const struct scheduler *scheduler)
{
    return scheduler->count >= SCHEDULER_ITEMS_MAX || scheduler->cost >= SCHEDULER_BYTES_MAX;
}

static void queue(struct scheduler *scheduler, struct item *item, enum step step)
{
    item->step = step;
    TAILQ_INSERT_TAIL(step == STEP_OPEN && !item->file ? &scheduler->to_open : &scheduler->ready,
                      item, link);
}

static bool is_counted(const struct item *item)
{
    return item->step < STEP_NOTE && item->entry.type != ENTRY_FOLDER;
}

static void recount(struct scheduler *scheduler, struct item *item)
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
    queue(scheduler, item, STEP_OFFER);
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
        queue(scheduler, folder,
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
    scheduler->tally.files += is_counted(item);
    scheduler->tally.failed += item->note && job_note_kind(item->note->kind) == NOTE_ERROR;
    recount(scheduler, item);
    if (item->entry.type == ENTRY_HARDLINK)
        queue_link(scheduler, item);
    else if (item->entry.type != ENTRY_FOLDER)
        queue(scheduler, item, item->step);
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

static void add_note(struct scheduler *scheduler, enum note_kind kind, const struct item *item,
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
        add_note(scheduler, NOTE_WARNING, item, CAUSE_OTHER, reason);
}

/* A new folder is named only if nothing in it was. */
static void tell_change(struct scheduler *scheduler, struct item *item)
{
    const struct scheduler_options *options = &scheduler->options;
    if ((options->dry_run || options->verbose) && !(item->change == CHANGE_NEW && item->exists))
        add_note(scheduler, options->dry_run ? NOTE_PLAN : NOTE_CHANGE, item, CAUSE_OTHER,
                 change_reason(item->change));
}

static void stop_waiting(struct scheduler *scheduler, struct item *item)
{
    item->busy_since = 0;
    if (scheduler->waiter != item)
        return;
    scheduler->waiter = NULL;
    scheduler->options.waiting(scheduler->options.context, NULL, NULL);
}

static void settle(struct scheduler *scheduler, struct item *item, bool arrived)
{
    close_file(scheduler, item);
    stop_waiting(scheduler, item);
    if (is_counted(item)) {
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

/* With --keep-both, what finds its name taken tries each version's name in turn, until one is free
 * or holds the same already. */
static bool try_next_version(struct scheduler *scheduler, struct item *item, enum cause cause)
{
    bool taken = !item->failed_here && (cause == CAUSE_DIFFERS || cause == CAUSE_WRONG_TYPE);
    if (!scheduler->options.keep_both || !taken || item->entry.type == ENTRY_FOLDER ||
        item->entry.version == VERSION_NAME_LAST || (item->memory && item->step != STEP_OFFER))
        return false;
    item->entry.version = item->entry.version ? item->entry.version + 1 : VERSION_NAME_FIRST;
    close_file(scheduler, item);
    queue(scheduler, item, STEP_OFFER);
    return true;
}

static void tell_version(struct scheduler *scheduler, const struct item *item)
{
    char path[LIMIT_PATH + 1], reason[LIMIT_REASON];
    version_name(item->entry.path, item->entry.version, path);
    snprintf(reason, sizeof reason, "another version has its name, so this one is '%s'",
             path_leaf(path));
    add_note(scheduler, NOTE_WARNING, item, CAUSE_OTHER, reason);
}

static void fail(struct scheduler *scheduler, struct item *item, enum cause cause,
                 const char *reason)
{
    if (try_next_version(scheduler, item, cause))
        return;
    if (item->entry.version == VERSION_NAME_LAST && cause == CAUSE_DIFFERS)
        reason = "it has 1,000 other versions at the destination, which is the limit";
    add_note(scheduler, NOTE_ERROR, item, *reason ? cause : CAUSE_PROTOCOL,
             *reason ? reason : "the peer gave an answer that makes no sense");
    settle(scheduler, item, false);
}

/* A folder that cannot be made, entered or written in gives one error. What fails in it after that
 * is only counted. */
static void fail_in_folder(struct scheduler *scheduler, struct item *item,
                           const struct answer *answer)
{
    struct item *folder = item;
    for (size_t depth = path_depth(item->entry.path); folder && depth >= answer->blocked; depth--)
        folder = folder->parent;
    bool *told = folder ? &folder->blocked : &scheduler->blocked;
    if (!*told)
        add_note(scheduler, NOTE_ERROR, folder ? folder : item, answer->cause, answer->reason);
    else
        scheduler->tally.failed += is_counted(item);
    *told = true;
    settle(scheduler, item, false);
}

static void skip(struct scheduler *scheduler, struct item *item)
{
    if (is_counted(item) && !item->sent) {
        scheduler->tally.skipped++;
        scheduler->tally.skipped_bytes += item->counted;
    }
    if (item->sent && !item->change && !item->replace)
        item->change = CHANGE_NEW;
    if (item->change || item->sent)
        tell_change(scheduler, item);
    settle(scheduler, item, true);
}

/* It has been copied, or a dry run has found that it would be. */
static void arrive(struct scheduler *scheduler, struct item *item)
{
    bool known = item->entry.type == ENTRY_FOLDER && !scheduler->options.dry_run;
    if (!known && !item->replace)
        item->change = CHANGE_NEW;
    if (!known || item->change)
        tell_change(scheduler, item);
    settle(scheduler, item, true);
}

static bool is_small(const struct scheduler *scheduler, const struct item *item)
{
    return item->entry.type != ENTRY_FILE || (item->entry.size <= scheduler->options.chunk_size &&
                                              !item->memory && !scheduler->options.to_pipe);
}

static void queue_contents(struct scheduler *scheduler, struct item *item, bool replace)
{
    item->replace = replace;
    item->compare = false;
    if (item->entry.version)
        tell_version(scheduler, item);
    bool whole = is_small(scheduler, item) && !chunks_want_delta(&scheduler->chunks, item);
    if (!scheduler->options.dry_run)
        queue(scheduler, item, whole ? STEP_WHOLE : STEP_OPEN);
    else if (item->root && item->entry.type == ENTRY_FILE)
        queue(scheduler, item, STEP_PLAN);
    else
        arrive(scheduler, item);
}

static void restart(struct scheduler *scheduler, struct item *item, enum cause cause,
                    const char *reason)
{
    if (item->memory || scheduler->options.to_pipe || ++item->restarts > SCHEDULER_RESTARTS_MAX) {
        fail(scheduler, item, cause ? cause : CAUSE_CHANGED, reason);
        return;
    }
    close_file(scheduler, item);
    queue(scheduler, item, STEP_OFFER);
}

static void defer(struct scheduler *scheduler, struct item *item, const struct answer *answer)
{
    if (!item->busy_since)
        item->busy_since = answer->now;
    int64_t waited = answer->now - item->busy_since;
    bool leased = answer->cause == CAUSE_WOULD_BLOCK;
    if (item->step != STEP_END) {
        if (waited > (leased ? SCHEDULER_LEASE_MS : scheduler->options.patience_ms)) {
            fail(scheduler, item, leased ? CAUSE_IN_USE : CAUSE_LOCKED, answer->reason);
            return;
        }
        close_file(scheduler, item);
        bool whole = item->entry.type == ENTRY_FOLDER && !scheduler->options.dry_run;
        item->step = whole ? STEP_WHOLE : STEP_OFFER;
    }
    if (waited >= SCHEDULER_SHOW_WAIT_MS && !scheduler->waiter && scheduler->options.waiting) {
        scheduler->waiter = item;
        scheduler->options.waiting(scheduler->options.context, item, answer->reason);
    }
    item->due = answer->now + SCHEDULER_BUSY_MS;
    TAILQ_INSERT_TAIL(&scheduler->deferred, item, link);
}

static void end_if_done(struct scheduler *scheduler, struct open_file *file)
{
    struct item *item = file->item;
    if (!chunks_all_taken(&scheduler->chunks, file) || file->out)
        return;
    /* A comparison has written nothing, so its end is not worth a round trip. The receiver lets go
     * of it when its slot is next used. */
    if (file->compare && file->failure.verdict == VERDICT_WANT && scheduler->options.overwrite) {
        close_file(scheduler, item);
        item->change = CHANGE_CONTENTS;
        queue_contents(scheduler, item, true);
    } else {
        queue(scheduler, item, file->reread && !file->failure.verdict ? STEP_REREAD : STEP_END);
    }
}

void scheduler_grow(struct scheduler *scheduler, struct item *item, uint64_t size, bool ended)
{
    item->entry.size = size;
    item->growing = !ended;
    recount(scheduler, item);
    if (item->step == STEP_CHUNK && item->file->active)
        end_if_done(scheduler, item->file);
}

static void answer_abandoned(struct scheduler *scheduler, struct item *item)
{
    const struct open_file *file = item->file;
    item->failed_here = file->failure.local;
    bool differs = file->compare && file->failure.verdict == VERDICT_WANT;
    if (file->failure.verdict == VERDICT_CHANGED) {
        restart(scheduler, item, file->failure.cause, file->failure.reason);
    } else {
        fail(scheduler, item, differs ? CAUSE_DIFFERS : file->failure.cause,
             differs ? DIFFERS_REASON : file->failure.reason);
    }
}

static void answer_reread(struct scheduler *scheduler, struct item *item,
                          const struct answer *answer)
{
    if (answer->verdict != VERDICT_DONE)
        chunks_give_up(&scheduler->chunks, item->file, answer);
    bool more = !item->file->failure.verdict && item->file->second.offset < item->entry.size;
    queue(scheduler, item, more ? STEP_REREAD : STEP_END);
}

static void answer_end(struct scheduler *scheduler, struct item *item, const struct answer *answer)
{
    if (item->file->failure.verdict) {
        answer_abandoned(scheduler, item);
    } else if (answer->verdict == VERDICT_SAME) {
        skip(scheduler, item);
    } else if (answer->verdict == VERDICT_DONE) {
        arrive(scheduler, item);
    } else if (answer->verdict == VERDICT_CORRUPT && ++item->corruptions < CHUNKS_TRIES_MAX) {
        queue(scheduler, item, STEP_END);
    } else {
        chunks_give_up(&scheduler->chunks, item->file, answer);
        queue(scheduler, item, STEP_END);
    }
}

static bool answer_offer(struct scheduler *scheduler, struct item *item, enum verdict verdict)
{
    if (verdict == VERDICT_SAME && item->step == STEP_OFFER && item->entry.type == ENTRY_FILE &&
        (item->unsized || item->had_writer || scheduler->options.by_content))
        verdict = VERDICT_COMPARE;
    if (verdict == VERDICT_SAME) {
        skip(scheduler, item);
    } else if (verdict == VERDICT_NEWER) {
        scheduler->tally.skipped++;
        scheduler->tally.skipped_bytes += item->counted;
        settle(scheduler, item, false);
    } else if (verdict == VERDICT_WANT || verdict == VERDICT_REPLACE) {
        queue_contents(scheduler, item, verdict == VERDICT_REPLACE);
    } else if (verdict == VERDICT_COMPARE && item->step == STEP_OFFER &&
               item->entry.type == ENTRY_FILE && !item->memory) {
        item->compare = true;
        queue(scheduler, item, is_small(scheduler, item) ? STEP_COMPARE : STEP_OPEN);
    } else {
        return false;
    }
    return true;
}

static void note_made(const struct item *item, uint64_t made)
{
    size_t depth = path_depth(item->entry.path);
    for (struct item *folder = item->parent; folder && --depth >= made; folder = folder->parent)
        folder->made = true;
}

static void answer_item(struct scheduler *scheduler, struct item *item, const struct answer *answer)
{
    enum verdict verdict = answer->verdict;
    if (item->step == STEP_OFFER && answer->made)
        note_made(item, answer->made);
    if (item->step <= STEP_COMPARE && answer_offer(scheduler, item, verdict))
        return;
    if (verdict == VERDICT_DONE && item->step == STEP_OPEN) {
        stop_waiting(scheduler, item);
        item->step = STEP_CHUNK;
        item->file->in_order = answer->in_order || scheduler->options.to_pipe;
        chunks_begin(&scheduler->chunks, item->file, answer);
        end_if_done(scheduler, item->file);
    } else if (verdict == VERDICT_DONE &&
               (item->step == STEP_WHOLE ||
                (item->step == STEP_PLAN && item->entry.type == ENTRY_FILE))) {
        arrive(scheduler, item);
    } else if (verdict == VERDICT_DONE && item->step == STEP_PLAN) {
        settle(scheduler, item, true);
    } else if (verdict == VERDICT_COPY && item->entry.type == ENTRY_HARDLINK) {
        item->entry.type = ENTRY_FILE;
        item->entry.target = "";
        queue(scheduler, item, STEP_OFFER);
    } else if (verdict == VERDICT_CORRUPT && ++item->corruptions < CHUNKS_TRIES_MAX) {
        queue(scheduler, item, item->step);
    } else if (verdict == VERDICT_CHANGED && item->entry.type != ENTRY_FOLDER) {
        restart(scheduler, item, answer->cause, answer->reason);
    } else if (verdict == VERDICT_FAILED && answer->blocked) {
        fail_in_folder(scheduler, item, answer);
    } else {
        fail(scheduler, item, answer->cause, answer->reason);
    }
}

void scheduler_answer(struct scheduler *scheduler, const struct request *request,
                      const struct answer *answer)
{
    struct item *item = request->item;
    bool ok = answer->verdict == VERDICT_DONE || answer->verdict == VERDICT_SAME;
    if (answer->verdict == VERDICT_FATAL || (request->step >= STEP_SURVEY && !ok)) {
        if (scheduler->fatal.fault)
            return;
        error_fail(&scheduler->fatal, answer->cause, "%.300s%s%s", item->entry.path,
                   *item->entry.path ? ": " : "", answer->reason);
        if (scheduler->options.peer)
            error_prepend(&scheduler->fatal, "on %s", scheduler->options.peer);
        return;
    }
    item->failed_here = answer->local;
    if (answer->change || (request->step <= STEP_COMPARE && !item->sent))
        item->change = answer->change;
    recount(scheduler, item);
    if (ok && *answer->reason && request->step < STEP_NOTE)
        scheduler_warn(scheduler, item, answer->reason);
    if (request->step >= STEP_NOTE) {
        scheduler->finished = scheduler->finished || request->step == STEP_FINISH;
        settle(scheduler, item, true);
    } else if (request->step == STEP_CHUNK) {
        if (chunks_answer(&scheduler->chunks, *request, answer))
            end_if_done(scheduler, item->file);
    } else if (request->step == STEP_REREAD) {
        answer_reread(scheduler, item, answer);
    } else if (answer->verdict == VERDICT_BUSY) {
        defer(scheduler, item, answer);
    } else if (request->step == STEP_END) {
        answer_end(scheduler, item, answer);
    } else {
        answer_item(scheduler, item, answer);
    }
}

void scheduler_put_back(struct scheduler *scheduler, const struct request *request)
{
    struct item *item = request->item;
    if (request->step == STEP_CHUNK) {
        if (!chunks_put_back(&scheduler->chunks, request))
            end_if_done(scheduler, item->file);
    } else if (request->step == STEP_WHOLE && item->entry.type != ENTRY_FOLDER) {
        /* It may ok have arrived, and asking costs less than sending. */
        item->sent = true;
        queue(scheduler, item, STEP_OFFER);
    } else {
        queue(scheduler, item, request->step);
    }
}

static struct item *next_item(struct scheduler *scheduler, int64_t now)
{
    struct item *item = TAILQ_FIRST(&scheduler->to_open);
    if (item && chunks_want_file(&scheduler->chunks)) {
        TAILQ_REMOVE(&scheduler->to_open, item, link);
        item->id = ++scheduler->next_id;
        chunks_open(&scheduler->chunks, item);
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
    if (item->fresh && item->step == STEP_OFFER && is_small(scheduler, item))
        item->step = STEP_WHOLE;
    item->tried = item->tried || item->step != STEP_OFFER;
}

bool scheduler_take(struct scheduler *scheduler, int64_t now, struct request *out)
{
    if (scheduler->fatal.fault)
        return false;
    struct item *item = next_item(scheduler, now);
    if (!item)
        return chunks_take(&scheduler->chunks, out);
    skip_offer_if_fresh(scheduler, item);
    *out = (struct request){.step = item->step, .item = item};
    return true;
}
