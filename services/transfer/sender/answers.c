#include "services/transfer/sender/answers.h"

#include <stdio.h>

#include "proto/change.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/version_name.h"

/* A new folder is named only if nothing in it was. */
static void tell_change(struct scheduler *scheduler, struct item *item)
{
    const struct scheduler_options *options = &scheduler->options;
    if ((options->dry_run || options->verbose) && !(item->change == CHANGE_NEW && item->exists))
        scheduler_note(scheduler, options->dry_run ? NOTE_PLAN : NOTE_CHANGE, item, CAUSE_OTHER,
                       change_reason(item->change));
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
    scheduler_close_file(scheduler, item);
    scheduler_queue(scheduler, item, STEP_OFFER);
    return true;
}

static void tell_version(struct scheduler *scheduler, const struct item *item)
{
    char path[LIMIT_PATH + 1], reason[LIMIT_REASON];
    version_name(item->entry.path, item->entry.version, path);
    snprintf(reason, sizeof reason, "another version has its name, so this one is '%s'",
             path_leaf(path));
    scheduler_note(scheduler, NOTE_WARNING, item, CAUSE_OTHER, reason);
}

static void fail(struct scheduler *scheduler, struct item *item, enum cause cause,
                 const char *reason)
{
    if (try_next_version(scheduler, item, cause))
        return;
    if (item->entry.version == VERSION_NAME_LAST && cause == CAUSE_DIFFERS)
        reason = "it has 1,000 other versions at the destination, which is the limit";
    scheduler_note(scheduler, NOTE_ERROR, item, *reason ? cause : CAUSE_PROTOCOL,
                   *reason ? reason : "the peer gave an answer that makes no sense");
    scheduler_settle(scheduler, item, false);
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
        scheduler_note(scheduler, NOTE_ERROR, folder ? folder : item, answer->cause,
                       answer->reason);
    else
        scheduler->tally.failed += scheduler_counts(item);
    *told = true;
    scheduler_settle(scheduler, item, false);
}

static void skip(struct scheduler *scheduler, struct item *item)
{
    if (scheduler_counts(item) && !item->sent) {
        scheduler->tally.skipped++;
        scheduler->tally.skipped_bytes += item->counted;
    }
    if (item->sent && !item->change && !item->replace)
        item->change = CHANGE_NEW;
    if (item->change || item->sent)
        tell_change(scheduler, item);
    scheduler_settle(scheduler, item, true);
}

/* It has been copied, or a dry run has found that it would be. */
static void arrive(struct scheduler *scheduler, struct item *item)
{
    bool known = item->entry.type == ENTRY_FOLDER && !scheduler->options.dry_run;
    if (!known && !item->replace)
        item->change = CHANGE_NEW;
    if (!known || item->change)
        tell_change(scheduler, item);
    scheduler_settle(scheduler, item, true);
}

static void queue_contents(struct scheduler *scheduler, struct item *item, bool replace)
{
    item->replace = replace;
    item->compare = false;
    if (item->entry.version)
        tell_version(scheduler, item);
    bool whole =
        scheduler_is_small(scheduler, item) && !chunks_want_delta(&scheduler->chunks, item);
    if (!scheduler->options.dry_run)
        scheduler_queue(scheduler, item, whole ? STEP_WHOLE : STEP_OPEN);
    else if (item->root && item->entry.type == ENTRY_FILE)
        scheduler_queue(scheduler, item, STEP_PLAN);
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
    scheduler_close_file(scheduler, item);
    scheduler_queue(scheduler, item, STEP_OFFER);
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
        scheduler_close_file(scheduler, item);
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
        scheduler_close_file(scheduler, item);
        item->change = CHANGE_CONTENTS;
        queue_contents(scheduler, item, true);
    } else {
        scheduler_queue(scheduler, item,
                        file->reread && !file->failure.verdict ? STEP_REREAD : STEP_END);
    }
}

void answers_grow_pipe(struct scheduler *scheduler, struct item *item, uint64_t size, bool ended)
{
    item->entry.size = size;
    item->growing = !ended;
    scheduler_recount(scheduler, item);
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
    scheduler_queue(scheduler, item, more ? STEP_REREAD : STEP_END);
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
        scheduler_queue(scheduler, item, STEP_END);
    } else {
        chunks_give_up(&scheduler->chunks, item->file, answer);
        scheduler_queue(scheduler, item, STEP_END);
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
        scheduler_settle(scheduler, item, false);
    } else if (verdict == VERDICT_WANT || verdict == VERDICT_REPLACE) {
        queue_contents(scheduler, item, verdict == VERDICT_REPLACE);
    } else if (verdict == VERDICT_COMPARE && item->step == STEP_OFFER &&
               item->entry.type == ENTRY_FILE && !item->memory) {
        item->compare = true;
        scheduler_queue(scheduler, item,
                        scheduler_is_small(scheduler, item) ? STEP_COMPARE : STEP_OPEN);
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
        scheduler_stop_waiting(scheduler, item);
        item->step = STEP_CHUNK;
        item->file->in_order = answer->in_order || scheduler->options.to_pipe;
        chunks_begin(&scheduler->chunks, item->file, answer);
        end_if_done(scheduler, item->file);
    } else if (verdict == VERDICT_DONE &&
               (item->step == STEP_WHOLE ||
                (item->step == STEP_PLAN && item->entry.type == ENTRY_FILE))) {
        arrive(scheduler, item);
    } else if (verdict == VERDICT_DONE && item->step == STEP_PLAN) {
        scheduler_settle(scheduler, item, true);
    } else if (verdict == VERDICT_COPY && item->entry.type == ENTRY_HARDLINK) {
        item->entry.type = ENTRY_FILE;
        item->entry.target = "";
        scheduler_queue(scheduler, item, STEP_OFFER);
    } else if (verdict == VERDICT_CORRUPT && ++item->corruptions < CHUNKS_TRIES_MAX) {
        scheduler_queue(scheduler, item, item->step);
    } else if (verdict == VERDICT_CHANGED && item->entry.type != ENTRY_FOLDER) {
        restart(scheduler, item, answer->cause, answer->reason);
    } else if (verdict == VERDICT_FAILED && answer->blocked) {
        fail_in_folder(scheduler, item, answer);
    } else {
        fail(scheduler, item, answer->cause, answer->reason);
    }
}

/* True if the answer needs nothing more. What went wrong here is met again after an offer, which
 * may show that the file need not be read at all. */
static bool answer_alone(struct scheduler *scheduler, struct item *item,
                         const struct answer *answer)
{
    item->alone = false;
    if (answer->outcome && answer->verdict == VERDICT_DONE && !*answer->reason)
        scheduler->finishing = scheduler->finished = true;
    if (item->step == STEP_END || answer->verdict == VERDICT_DONE)
        return false;
    scheduler_close_file(scheduler, item);
    item->step = STEP_OFFER;
    if (answer->local)
        scheduler_queue(scheduler, item, STEP_OFFER);
    return answer->local;
}

void answers_take(struct scheduler *scheduler, const struct request *request,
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
    scheduler->awaits_alone = false;
    if (item->alone && answer_alone(scheduler, item, answer))
        return;
    item->failed_here = answer->local;
    if (answer->change || (request->step <= STEP_COMPARE && !item->sent))
        item->change = answer->change;
    scheduler_recount(scheduler, item);
    if (ok && *answer->reason && request->step < STEP_NOTE)
        scheduler_warn(scheduler, item, answer->reason);
    if (request->step >= STEP_NOTE) {
        scheduler->finished = scheduler->finished || request->step == STEP_FINISH;
        scheduler_settle(scheduler, item, true);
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

void answers_put_back(struct scheduler *scheduler, const struct request *request)
{
    struct item *item = request->item;
    bool unoffered = item->alone && request->step == STEP_OPEN;
    item->alone = false;
    if (unoffered) {
        scheduler_close_file(scheduler, item);
        scheduler_queue(scheduler, item, STEP_OFFER);
    } else if (request->step == STEP_CHUNK) {
        if (!chunks_put_back(&scheduler->chunks, request))
            end_if_done(scheduler, item->file);
    } else if (request->step == STEP_WHOLE && item->entry.type != ENTRY_FOLDER) {
        /* It may well have arrived, and asking costs less than sending. */
        item->sent = true;
        scheduler_queue(scheduler, item, STEP_OFFER);
    } else {
        scheduler_queue(scheduler, item, request->step);
    }
}
