#include "services/transfer/sender/ledger.h"

#include <string.h>

#include "lib/memory.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"

#define WARNINGS_MAX 10

void ledger_init(struct ledger *ledger, const struct ledger_options *options)
{
    *ledger = (struct ledger){.options = *options,
                              .chunks = {.size = options->chunk_size,
                                         .windowed = options->to_pipe,
                                         .extent = options->extent}};
    TAILQ_INIT(&ledger->chunks.cutting);
    TAILQ_INIT(&ledger->all);
    TAILQ_INIT(&ledger->ready);
    TAILQ_INIT(&ledger->to_open);
    TAILQ_INIT(&ledger->deferred);
}

static void close_spread(struct ledger *ledger, struct item *item)
{
    if (!item->spread)
        return;
    ledger->tally.bytes_done -= item->spread->credited;
    if (item->spread->fd >= 0)
        ledger->options.close(item->spread->fd);
    chunks_close(&ledger->chunks, item->spread);
}

void ledger_free(struct ledger *ledger)
{
    for (struct item *item = TAILQ_FIRST(&ledger->all), *next; item; item = next) {
        next = TAILQ_NEXT(item, all);
        close_spread(ledger, item);
        item_free(item);
    }
    chunks_free(&ledger->chunks);
    arena_free(&ledger->family_paths);
}

bool ledger_is_full(const struct ledger *ledger)
{
    return ledger->count >= LEDGER_ITEMS_MAX || ledger->cost >= LEDGER_BYTES_MAX;
}

static void queue(struct ledger *ledger, struct item *item, enum step step)
{
    item->step = step;
    TAILQ_INSERT_TAIL(step == STEP_OPEN && !item->spread ? &ledger->to_open : &ledger->ready, item,
                      link);
}

static bool is_counted(const struct item *item)
{
    return item->step < STEP_NOTE && item->entry.type != ENTRY_FOLDER;
}

static void recount(struct ledger *ledger, struct item *item)
{
    ledger->tally.bytes += item->entry.size - item->counted;
    item->counted = item->entry.size;
}

/* A later name of a file goes as a link to the one that arrived, if that was still this file. */
static void follow_family(struct ledger *ledger, struct item *item)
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
        if (digest_equal(family->source, item->source))
            item->entry.target = family->path;
        else
            item->entry.type = ENTRY_FILE;
    }
    queue(ledger, item, STEP_OFFER);
}

static void settle_family(struct ledger *ledger, const struct item *leader, bool arrived)
{
    struct family *family = leader->family;
    family->leaderless = !arrived;
    family->path = arrived ? arena_text(&ledger->family_paths, leader->entry.path) : NULL;
    family->source = leader->source;
    while (family->waiting && (family->path || family->leaderless)) {
        struct item *next = family->waiting;
        family->waiting = next->sibling;
        follow_family(ledger, next);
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
static void queue_folders(struct ledger *ledger, struct item *folder)
{
    while (folder) {
        queue(ledger, folder, STEP_WHOLE);
        bool apart = folder->exists && stays_open_to_its_owner(folder->parent);
        folder = apart ? leave_parent(folder, true) : NULL;
    }
}

void ledger_add(struct ledger *ledger, struct item *item)
{
    TAILQ_INSERT_TAIL(&ledger->all, item, all);
    ledger->count++;
    ledger->cost += item->cost;
    item->id = ++ledger->next_id;
    item->closed = true;
    if (item->parent)
        item->parent->children++;
    ledger->tally.files += is_counted(item);
    ledger->tally.failed += item->note && strcmp(item->note->kind, "error") == 0;
    recount(ledger, item);
    if (item->entry.type == ENTRY_HARDLINK)
        follow_family(ledger, item);
    else if (item->entry.type != ENTRY_FOLDER)
        queue(ledger, item, item->step);
    else if (!item->children)
        queue_folders(ledger, item);
}

static void finish_if_done(struct ledger *ledger)
{
    if (!ledger->tally.counted || ledger->count || ledger->finishing)
        return;
    ledger->finishing = true;
    struct item *item = item_new(ENTRY_FILE, "", "", NULL);
    item->step = STEP_FINISH;
    ledger_add(ledger, item);
}

void ledger_seal(struct ledger *ledger)
{
    ledger->tally.counted = true;
    finish_if_done(ledger);
}

static void tell(struct ledger *ledger, const char *kind, const struct item *item,
                 const char *reason)
{
    struct msg_job_note note = {.kind = kind,
                                .path = item->entry.path,
                                .reason = reason,
                                .type = item->entry.type == ENTRY_SYMLINK ? "link" : "file",
                                .size = item->entry.size};
    ledger_add(ledger, item_new_note(&note));
}

static void settle(struct ledger *ledger, struct item *item, bool arrived)
{
    close_spread(ledger, item);
    if (is_counted(item)) {
        ledger->tally.files_done++;
        ledger->tally.bytes_done += item->counted;
        if (arrived && item->entry.type != ENTRY_SYMLINK && ledger->options.arrived)
            ledger->options.arrived(ledger->options.context, item);
    }
    if (item->family)
        settle_family(ledger, item, arrived);
    queue_folders(ledger, leave_parent(item, arrived));
    TAILQ_REMOVE(&ledger->all, item, all);
    ledger->count--;
    ledger->cost -= item->cost;
    item_free(item);
    finish_if_done(ledger);
}

static void fail(struct ledger *ledger, struct item *item, const char *reason)
{
    tell(ledger, "error", item, *reason ? reason : "the peer gave an answer that makes no sense");
    settle(ledger, item, false);
}

static void skip(struct ledger *ledger, struct item *item)
{
    ledger->tally.skipped += !item->sent;
    settle(ledger, item, true);
}

static bool is_small(const struct ledger *ledger, const struct item *item)
{
    return item->entry.type != ENTRY_FILE || (item->entry.size <= ledger->options.chunk_size &&
                                              !item->memory && !ledger->options.to_pipe);
}

static void send_it(struct ledger *ledger, struct item *item, bool replace)
{
    item->replace = replace;
    item->compare = false;
    if (ledger->options.dry_run) {
        tell(ledger, "plan", item, replace ? "replaces what is there" : "");
        settle(ledger, item, true);
    } else {
        queue(ledger, item, is_small(ledger, item) ? STEP_WHOLE : STEP_OPEN);
    }
}

static void restart(struct ledger *ledger, struct item *item, const char *reason)
{
    if (item->memory || ledger->options.to_pipe || ++item->restarts > LEDGER_RESTARTS_MAX) {
        fail(ledger, item, reason);
        return;
    }
    close_spread(ledger, item);
    queue(ledger, item, STEP_OFFER);
}

static void defer(struct ledger *ledger, struct item *item, const struct answer *answer)
{
    if (!item->busy_since)
        item->busy_since = answer->now;
    if (item->step != STEP_END) {
        if (answer->now - item->busy_since > ledger->options.patience_ms) {
            fail(ledger, item, answer->reason);
            return;
        }
        close_spread(ledger, item);
        item->step = item->entry.type == ENTRY_FOLDER ? STEP_WHOLE : STEP_OFFER;
    }
    item->due = answer->now + LEDGER_BUSY_MS;
    TAILQ_INSERT_TAIL(&ledger->deferred, item, link);
}

static void end_if_done(struct ledger *ledger, struct spread *spread)
{
    if (chunks_are_cut(&ledger->chunks, spread) && !spread->out)
        queue(ledger, spread->item, STEP_END);
}

/* The receiver is told, once no chunk is on its way, and then `trouble` is acted on. */
static void give_up(struct ledger *ledger, struct spread *spread, enum verdict trouble,
                    const char *reason)
{
    if (!spread->trouble) {
        spread->trouble = trouble;
        spread->reason = memory_text(reason);
    }
    chunks_stop(&ledger->chunks, spread);
}

static void credit(struct ledger *ledger, struct spread *spread, uint64_t start, uint64_t end)
{
    if (ranges_overlap(&spread->have, start, end) || !ranges_add(&spread->have, start, end))
        return;
    spread->credited += end - start;
    ledger->tally.bytes_done += end - start;
}

void ledger_grow(struct ledger *ledger, struct item *item, uint64_t size, bool ended)
{
    item->entry.size = size;
    item->growing = !ended;
    recount(ledger, item);
    if (item->step == STEP_CHUNK && item->spread->cutting)
        end_if_done(ledger, item->spread);
}

static void begin_chunks(struct ledger *ledger, struct item *item, const struct answer *answer)
{
    for (size_t i = 0; i < answer->have_count && !item->memory; i++) {
        struct msg_range run = answer->have[i];
        if (run.start < run.end && run.end <= item->entry.size)
            credit(ledger, item->spread, run.start, run.end);
    }
    item->step = STEP_CHUNK;
    chunks_begin(&ledger->chunks, item->spread);
    end_if_done(ledger, item->spread);
}

static void answer_chunk(struct ledger *ledger, struct request request, const struct answer *answer)
{
    struct spread *spread = request.item->spread;
    bool missed =
        answer->verdict == VERDICT_WANT && request.kind == CHUNK_MATCH && !spread->compare;
    bool resend =
        answer->verdict == VERDICT_CORRUPT && ++request.corruptions < LEDGER_CORRUPTIONS_MAX;
    if (missed || resend) {
        request.kind = missed ? CHUNK_DATA : request.kind;
        ledger_put_back(ledger, &request);
        return;
    }
    spread->out--;
    if (answer->verdict == VERDICT_DONE) {
        digest_add_chunk(&spread->digest, request.offset, request.size, request.digest);
        credit(ledger, spread, request.offset, request.offset + request.size);
    } else {
        give_up(ledger, spread, answer->verdict, answer->reason);
    }
    end_if_done(ledger, spread);
}

static void act_on_trouble(struct ledger *ledger, struct item *item)
{
    const struct spread *spread = item->spread;
    bool differs = spread->compare && spread->trouble == VERDICT_WANT;
    if (differs && ledger->options.overwrite) {
        close_spread(ledger, item);
        send_it(ledger, item, true);
    } else if (spread->trouble == VERDICT_CHANGED) {
        restart(ledger, item, spread->reason);
    } else {
        fail(ledger, item, differs ? DIFFERS_REASON : spread->reason);
    }
}

static void answer_end(struct ledger *ledger, struct item *item, const struct answer *answer)
{
    if (item->spread->trouble) {
        act_on_trouble(ledger, item);
    } else if (answer->verdict == VERDICT_SAME) {
        skip(ledger, item);
    } else if (answer->verdict == VERDICT_DONE) {
        settle(ledger, item, true);
    } else {
        give_up(ledger, item->spread, answer->verdict, answer->reason);
        queue(ledger, item, STEP_END);
    }
}

static bool answer_offer(struct ledger *ledger, struct item *item, enum verdict verdict)
{
    if (verdict == VERDICT_SAME) {
        skip(ledger, item);
    } else if (verdict == VERDICT_WANT || verdict == VERDICT_REPLACE) {
        send_it(ledger, item, verdict == VERDICT_REPLACE);
    } else if (verdict == VERDICT_COMPARE && item->step == STEP_OFFER &&
               item->entry.type == ENTRY_FILE && !item->memory) {
        item->compare = true;
        queue(ledger, item, is_small(ledger, item) ? STEP_COMPARE : STEP_OPEN);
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

static void answer_item(struct ledger *ledger, struct item *item, const struct answer *answer)
{
    enum verdict verdict = answer->verdict;
    if (item->step == STEP_OFFER && answer->made)
        note_made(item, answer->made);
    if (item->step <= STEP_COMPARE && answer_offer(ledger, item, verdict))
        return;
    if (verdict == VERDICT_DONE && item->step == STEP_OPEN) {
        begin_chunks(ledger, item, answer);
    } else if (verdict == VERDICT_DONE && item->step == STEP_WHOLE) {
        settle(ledger, item, true);
    } else if (verdict == VERDICT_COPY && item->entry.type == ENTRY_HARDLINK) {
        item->entry.type = ENTRY_FILE;
        item->entry.target = "";
        queue(ledger, item, STEP_OFFER);
    } else if (verdict == VERDICT_CORRUPT && ++item->corruptions < LEDGER_CORRUPTIONS_MAX) {
        queue(ledger, item, item->step);
    } else if (verdict == VERDICT_CHANGED && item->entry.type != ENTRY_FOLDER) {
        restart(ledger, item, answer->reason);
    } else {
        fail(ledger, item, answer->reason);
    }
}

void ledger_answer(struct ledger *ledger, const struct request *request,
                   const struct answer *answer)
{
    struct item *item = request->item;
    bool well = answer->verdict == VERDICT_DONE || answer->verdict == VERDICT_SAME;
    if (answer->verdict == VERDICT_FATAL || (request->step == STEP_FINISH && !well)) {
        if (!ledger->fatal.fault)
            error_set(&ledger->fatal, FAULT_FAILED, "%.300s%s%s", item->entry.path,
                      *item->entry.path ? ": " : "", answer->reason);
        return;
    }
    recount(ledger, item);
    if (well && *answer->reason && request->step < STEP_NOTE && ledger->warnings++ < WARNINGS_MAX)
        tell(ledger, "warning", item, answer->reason);
    if (request->step >= STEP_NOTE) {
        ledger->finished = ledger->finished || request->step == STEP_FINISH;
        settle(ledger, item, true);
    } else if (request->step == STEP_CHUNK) {
        answer_chunk(ledger, *request, answer);
    } else if (answer->verdict == VERDICT_BUSY) {
        defer(ledger, item, answer);
    } else if (request->step == STEP_END) {
        answer_end(ledger, item, answer);
    } else {
        answer_item(ledger, item, answer);
    }
}

void ledger_put_back(struct ledger *ledger, const struct request *request)
{
    struct item *item = request->item;
    if (request->step == STEP_CHUNK && item->spread->trouble) {
        item->spread->out--;
        end_if_done(ledger, item->spread);
    } else if (request->step == STEP_CHUNK) {
        chunks_put_back(&ledger->chunks, request);
    } else if (request->step == STEP_WHOLE && item->entry.type != ENTRY_FOLDER) {
        /* It may well have arrived, and asking costs less than sending. */
        item->sent = true;
        queue(ledger, item, STEP_OFFER);
    } else {
        queue(ledger, item, request->step);
    }
}

static struct item *next_item(struct ledger *ledger, int64_t now)
{
    struct item *item = TAILQ_FIRST(&ledger->to_open);
    if (item && chunks_want_file(&ledger->chunks)) {
        TAILQ_REMOVE(&ledger->to_open, item, link);
        item->id = ++ledger->next_id;
        chunks_open(&ledger->chunks, item);
        return item;
    }
    item = TAILQ_FIRST(&ledger->deferred);
    struct items *from = item && item->due <= now ? &ledger->deferred : &ledger->ready;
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
static void spare_offer(const struct ledger *ledger, struct item *item)
{
    item->fresh = !item->tried && item->entry.type == ENTRY_FILE && is_in_made_folder(item);
    if (item->fresh && item->step == STEP_OFFER && is_small(ledger, item))
        item->step = STEP_WHOLE;
    item->tried = item->tried || item->step != STEP_OFFER;
}

bool ledger_take(struct ledger *ledger, int64_t now, struct request *out)
{
    if (ledger->fatal.fault)
        return false;
    struct item *item = next_item(ledger, now);
    if (!item)
        return chunks_take(&ledger->chunks, out);
    spare_offer(ledger, item);
    *out = (struct request){.step = item->step, .item = item};
    return true;
}
