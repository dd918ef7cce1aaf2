#include "services/transfer/sender/scheduler.h"

#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"

#define WARNINGS_MAX 10

void scheduler_init(struct scheduler *scheduler, const struct scheduler_options *options)
{
    *scheduler = (struct scheduler){
        .options = *options,
        .chunks = {.size = options->chunk_size,
                   .open_max = options->open_max ? options->open_max : LIMIT_SLOTS,
                   .extent = options->extent}};
    TAILQ_INIT(&scheduler->chunks.cutting);
    TAILQ_INIT(&scheduler->all);
    TAILQ_INIT(&scheduler->ready);
    TAILQ_INIT(&scheduler->to_open);
    TAILQ_INIT(&scheduler->deferred);
}

static void close_spread(struct scheduler *scheduler, struct item *item)
{
    if (!item->spread)
        return;
    scheduler->tally.bytes_done -= item->spread->credited;
    if (item->spread->fd >= 0)
        scheduler->options.close(item->spread->fd);
    chunks_close(&scheduler->chunks, item->spread);
}

void scheduler_free(struct scheduler *scheduler)
{
    for (struct item *item = TAILQ_FIRST(&scheduler->all), *next; item; item = next) {
        next = TAILQ_NEXT(item, all);
        close_spread(scheduler, item);
        item_free(item);
    }
    chunks_free(&scheduler->chunks);
    arena_free(&scheduler->family_paths);
}

bool scheduler_is_full(const struct scheduler *scheduler)
{
    return scheduler->count >= SCHEDULER_ITEMS_MAX || scheduler->cost >= SCHEDULER_BYTES_MAX;
}

static void queue(struct scheduler *scheduler, struct item *item, enum step step)
{
    item->step = step;
    TAILQ_INSERT_TAIL(step == STEP_OPEN && !item->spread ? &scheduler->to_open : &scheduler->ready,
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
static void follow_family(struct scheduler *scheduler, struct item *item)
{
    struct family *family = item->family;
    if (family->leaderless) {
        family->leaderless = false;
        item->entry.type = ENTRY_FILE;
    } else if (!family->path) {
        item->sibling = family->waiting;
        family->waiting = item;
        return;
    } else {
        item->family = NULL;
        item->hash = family->hash;
        if (digest_equal(family->source, item->source))
            item->entry.target = family->path;
        else
            item->entry.type = ENTRY_FILE;
    }
    queue(scheduler, item, STEP_OFFER);
}

static void settle_family(struct scheduler *scheduler, const struct item *leader, bool arrived)
{
    struct family *family = leader->family;
    family->leaderless = !arrived;
    family->path = arrived ? arena_text(&scheduler->family_paths, leader->entry.path) : NULL;
    family->source = leader->source;
    family->hash = leader->hash;
    while (family->waiting && (family->path || family->leaderless)) {
        struct item *next = family->waiting;
        family->waiting = next->sibling;
        follow_family(scheduler, next);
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

/* A folder's mode and time are set last, when nothing more will be written in it. Setting them does
 * not touch its parent, which therefore need not wait a round trip for that. */
static void queue_folders(struct scheduler *scheduler, struct item *folder)
{
    while (folder) {
        queue(scheduler, folder,
              !scheduler->options.dry_run        ? STEP_WHOLE
              : scheduler->options.plans_folders ? STEP_OFFER
                                                 : STEP_PLAN);
        bool apart = folder->exists && stays_open_to_its_owner(folder->parent);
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
        follow_family(scheduler, item);
    else if (item->entry.type != ENTRY_FOLDER)
        queue(scheduler, item, item->step);
    else if (!item->children)
        queue_folders(scheduler, item);
}

static void finish_if_done(struct scheduler *scheduler)
{
    if (!scheduler->tally.counted || scheduler->count || scheduler->finishing)
        return;
    scheduler->finishing = true;
    struct item *item = item_new(ENTRY_FILE, "", "", NULL);
    item->step = STEP_FINISH;
    scheduler_add(scheduler, item);
}

void scheduler_seal(struct scheduler *scheduler)
{
    scheduler->tally.counted = true;
    finish_if_done(scheduler);
}

static void tell(struct scheduler *scheduler, enum note_kind kind, const struct item *item,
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
    scheduler_add(scheduler, item_new_note(&note));
}

void scheduler_warn(struct scheduler *scheduler, const struct item *item, const char *reason)
{
    if (scheduler->warnings++ < WARNINGS_MAX)
        tell(scheduler, NOTE_WARNING, item, CAUSE_OTHER, reason);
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
    close_spread(scheduler, item);
    stop_waiting(scheduler, item);
    if (is_counted(item)) {
        scheduler->tally.files_done++;
        scheduler->tally.bytes_done += item->counted;
        if (arrived && item->entry.type != ENTRY_SYMLINK && scheduler->options.arrived)
            scheduler->options.arrived(scheduler->options.context, item);
    }
    if (item->family)
        settle_family(scheduler, item, arrived);
    queue_folders(scheduler, leave_parent(item, arrived));
    TAILQ_REMOVE(&scheduler->all, item, all);
    scheduler->count--;
    scheduler->cost -= item->cost;
    item_free(item);
    finish_if_done(scheduler);
}

static void fail(struct scheduler *scheduler, struct item *item, enum cause cause,
                 const char *reason)
{
    tell(scheduler, NOTE_ERROR, item, *reason ? cause : CAUSE_PROTOCOL,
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
        tell(scheduler, NOTE_ERROR, folder ? folder : item, answer->cause, answer->reason);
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
    settle(scheduler, item, true);
}

/* A folder is named only if nothing in it was. */
static void plan(struct scheduler *scheduler, struct item *item)
{
    if (!item->exists)
        tell(scheduler, NOTE_PLAN, item, CAUSE_OTHER,
             item->replace ? "replaces what is there" : "");
    settle(scheduler, item, true);
}

static bool is_small(const struct scheduler *scheduler, const struct item *item)
{
    return item->entry.type != ENTRY_FILE || (item->entry.size <= scheduler->options.chunk_size &&
                                              !item->memory && !scheduler->options.to_pipe);
}

static void send_it(struct scheduler *scheduler, struct item *item, bool replace)
{
    item->replace = replace;
    item->compare = false;
    if (!scheduler->options.dry_run)
        queue(scheduler, item, is_small(scheduler, item) ? STEP_WHOLE : STEP_OPEN);
    else if (item->origin && item->entry.type == ENTRY_FILE)
        queue(scheduler, item, STEP_PLAN);
    else
        plan(scheduler, item);
}

static void restart(struct scheduler *scheduler, struct item *item, enum cause cause,
                    const char *reason)
{
    if (item->memory || scheduler->options.to_pipe || ++item->restarts > SCHEDULER_RESTARTS_MAX) {
        fail(scheduler, item, cause ? cause : CAUSE_CHANGED, reason);
        return;
    }
    close_spread(scheduler, item);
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
        close_spread(scheduler, item);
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

static void end_if_done(struct scheduler *scheduler, struct spread *spread)
{
    if (chunks_are_cut(&scheduler->chunks, spread) && !spread->out)
        queue(scheduler, spread->item, spread->reread && !spread->trouble ? STEP_REREAD : STEP_END);
}

/* The receiver is told, once no chunk is on its way, and then `trouble` is acted on. */
static void give_up(struct scheduler *scheduler, struct spread *spread, const struct answer *answer)
{
    if (!spread->trouble) {
        spread->trouble = answer->verdict;
        spread->cause = answer->cause;
        spread->reason = memory_text(answer->reason);
    }
    chunks_stop(&scheduler->chunks, spread);
}

static void credit(struct scheduler *scheduler, struct spread *spread, uint64_t start, uint64_t end)
{
    if (ranges_overlap(&spread->have, start, end) || !ranges_add(&spread->have, start, end))
        return;
    spread->credited += end - start;
    scheduler->tally.bytes_done += end - start;
}

void scheduler_grow(struct scheduler *scheduler, struct item *item, uint64_t size, bool ended)
{
    item->entry.size = size;
    item->growing = !ended;
    recount(scheduler, item);
    if (item->step == STEP_CHUNK && item->spread->cutting)
        end_if_done(scheduler, item->spread);
}

static void begin_chunks(struct scheduler *scheduler, struct item *item,
                         const struct answer *answer)
{
    for (size_t i = 0; i < answer->have_count && !item->memory; i++) {
        struct msg_range run = answer->have[i];
        if (run.start < run.end && run.end <= item->entry.size)
            credit(scheduler, item->spread, run.start, run.end);
    }
    stop_waiting(scheduler, item);
    item->step = STEP_CHUNK;
    item->spread->match = answer->match;
    item->spread->in_order = answer->in_order || scheduler->options.to_pipe;
    chunks_begin(&scheduler->chunks, item->spread);
    end_if_done(scheduler, item->spread);
}

static void answer_chunk(struct scheduler *scheduler, struct request request,
                         const struct answer *answer)
{
    struct spread *spread = request.item->spread;
    bool missed =
        answer->verdict == VERDICT_WANT && request.kind == CHUNK_MATCH && !spread->compare;
    bool resend =
        answer->verdict == VERDICT_CORRUPT && ++request.corruptions < SCHEDULER_CORRUPTIONS_MAX;
    if (missed || resend) {
        request.kind = missed ? CHUNK_DATA : request.kind;
        scheduler_put_back(scheduler, &request);
        return;
    }
    spread->out--;
    if (answer->verdict == VERDICT_DONE) {
        digest_add_chunk(&spread->digest, request.offset, request.size, request.digest);
        spread->sum.low += request.sum.low;
        spread->sum.high += request.sum.high;
        credit(scheduler, spread, request.offset, request.offset + request.size);
    } else {
        give_up(scheduler, spread, answer);
    }
    end_if_done(scheduler, spread);
}

static void act_on_trouble(struct scheduler *scheduler, struct item *item)
{
    const struct spread *spread = item->spread;
    bool differs = spread->compare && spread->trouble == VERDICT_WANT;
    if (differs && scheduler->options.overwrite) {
        close_spread(scheduler, item);
        send_it(scheduler, item, true);
    } else if (spread->trouble == VERDICT_CHANGED) {
        restart(scheduler, item, spread->cause, spread->reason);
    } else {
        fail(scheduler, item, differs ? CAUSE_DIFFERS : spread->cause,
             differs ? DIFFERS_REASON : spread->reason);
    }
}

static void answer_reread(struct scheduler *scheduler, struct item *item,
                          const struct answer *answer)
{
    if (answer->verdict != VERDICT_DONE)
        give_up(scheduler, item->spread, answer);
    bool more = !item->spread->trouble && item->spread->second.offset < item->entry.size;
    queue(scheduler, item, more ? STEP_REREAD : STEP_END);
}

static void answer_end(struct scheduler *scheduler, struct item *item, const struct answer *answer)
{
    if (item->spread->trouble) {
        act_on_trouble(scheduler, item);
    } else if (answer->verdict == VERDICT_SAME) {
        skip(scheduler, item);
    } else if (answer->verdict == VERDICT_DONE) {
        settle(scheduler, item, true);
    } else {
        give_up(scheduler, item->spread, answer);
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
    } else if (verdict == VERDICT_WANT || verdict == VERDICT_REPLACE) {
        send_it(scheduler, item, verdict == VERDICT_REPLACE);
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
        begin_chunks(scheduler, item, answer);
    } else if (verdict == VERDICT_DONE && item->step == STEP_PLAN &&
               item->entry.type == ENTRY_FILE) {
        plan(scheduler, item);
    } else if (verdict == VERDICT_DONE && (item->step == STEP_WHOLE || item->step == STEP_PLAN)) {
        settle(scheduler, item, true);
    } else if (verdict == VERDICT_COPY && item->entry.type == ENTRY_HARDLINK) {
        item->entry.type = ENTRY_FILE;
        item->entry.target = "";
        queue(scheduler, item, STEP_OFFER);
    } else if (verdict == VERDICT_CORRUPT && ++item->corruptions < SCHEDULER_CORRUPTIONS_MAX) {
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
    bool well = answer->verdict == VERDICT_DONE || answer->verdict == VERDICT_SAME;
    if (answer->verdict == VERDICT_FATAL || (request->step == STEP_FINISH && !well)) {
        if (scheduler->fatal.fault)
            return;
        error_fail(&scheduler->fatal, answer->cause, "%.300s%s%s", item->entry.path,
                   *item->entry.path ? ": " : "", answer->reason);
        if (scheduler->options.peer)
            error_prepend(&scheduler->fatal, "on %s", scheduler->options.peer);
        return;
    }
    if (!well && !(item->spread && item->spread->trouble))
        item->failed_here = answer->local;
    recount(scheduler, item);
    if (well && *answer->reason && request->step < STEP_NOTE)
        scheduler_warn(scheduler, item, answer->reason);
    if (request->step >= STEP_NOTE) {
        scheduler->finished = scheduler->finished || request->step == STEP_FINISH;
        settle(scheduler, item, true);
    } else if (request->step == STEP_CHUNK) {
        answer_chunk(scheduler, *request, answer);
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
    if (request->step == STEP_CHUNK && item->spread->trouble) {
        item->spread->out--;
        end_if_done(scheduler, item->spread);
    } else if (request->step == STEP_CHUNK) {
        chunks_put_back(&scheduler->chunks, request);
    } else if (request->step == STEP_WHOLE && item->entry.type != ENTRY_FOLDER) {
        /* It may well have arrived, and asking costs less than sending. */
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
static void spare_offer(const struct scheduler *scheduler, struct item *item)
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
    spare_offer(scheduler, item);
    *out = (struct request){.step = item->step, .item = item};
    return true;
}
