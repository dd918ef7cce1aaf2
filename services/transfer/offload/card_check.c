#include "services/transfer/offload/card_check.h"

#include <string.h>

#include "services/transfer/disk/path.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/mhl/limits.h"

static void doubt(struct card *card, const struct card_source *source, const char *path,
                  enum cause cause, const char *reason, bool incomplete)
{
    struct error why;
    error_fail(&why, cause, "%s", reason);
    card_doubt(card, source, path, &why, incomplete);
}

static struct hashes hashes_of(struct card *card, const struct inventory_entry *entry)
{
    pthread_mutex_lock(&card->lock);
    struct hashes hashes = entry->hashes;
    pthread_mutex_unlock(&card->lock);
    return hashes;
}

static bool on_reread(struct observer *observer, struct error *error)
{
    struct job *job = observer->context;
    job_set_tally(job, &observer->tally);
    return !job_is_stopped(job, error);
}

struct checker {
    struct card *card;
    struct card_source *source;
    struct folder folder;
    struct observer observer;
    bool mac;
};

/* A file's later names, and one that is empty, are copied without being read. */
static bool check_file(struct checker *checker, struct inventory_entry *entry, struct error *error)
{
    struct card *card = checker->card;
    uint8_t bytes[HASH_ALL_BYTES];
    bool hashed = hashes_of(card, entry).kinds;
    if (!hashed && checker->mac && sidecar_has_prefix(path_leaf(entry->path)))
        return true;
    if (!hashed && entry->size && !entry->linked) {
        doubt(card, checker->source, entry->path, CAUSE_OTHER, "it was not copied", true);
    } else if (!hashed || card->job->request.offload.reread_source) {
        if (inventory_hash(&checker->folder, entry->path, checker->source->kinds, bytes,
                           &checker->observer, error))
            card_set_hashes(card, checker->source, entry, bytes);
        else if (!checker->observer.stopped)
            card_doubt(card, checker->source, entry->path, error, true);
        checker->observer.tally.files_done++;
    }
    return !checker->observer.stopped;
}

static void compare_with_history(struct card *card, struct card_source *source)
{
    struct history *history = &source->history;
    for (size_t i = 0; history->records && i < source->inventory.count; i++) {
        const struct inventory_entry *entry = &source->inventory.entries[i];
        const struct history_record *record =
            history_match(history, &source->inventory, entry->path);
        struct hashes hashes = hashes_of(card, entry);
        if (!record || record->type != LIST_FILE || entry->type == INVENTORY_LINK ||
            history_ignores(history, entry->path, false))
            continue;
        if (entry->type == INVENTORY_FOLDER ||
            (hashes.kinds & record->hashes.kinds && !hash_agree(hashes, record->hashes)))
            doubt(card, source, entry->path, CAUSE_CHANGED,
                  "it is not what the card's history says: it has changed, or was read wrongly",
                  false);
    }
    for (const struct history_record *record = history->first; record; record = record->next) {
        if (history_misses(history, record))
            doubt(card, source, record->path, CAUSE_NOT_FOUND,
                  "it is in the card's history, but not on the card", false);
    }
}

bool card_check_hashes(struct card *card, bool mac, struct error *error)
{
    struct checker checker = {.card = card, .observer = card->observer, .mac = mac};
    bool ok = true;
    if (card->job->request.offload.reread_source) {
        checker.observer.tick = on_reread;
        checker.observer.tally = (struct msg_tally){true, card->files, .bytes = card->bytes};
        job_events_tell(card->job,
                        &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ROUTE),
                                               .reason = "reading the card a second time"});
    }
    for (checker.source = card->sources; ok && checker.source < card->sources + card->count;
         checker.source++) {
        struct inventory *inventory = &checker.source->inventory;
        folder_init(&checker.folder, checker.source->root);
        for (size_t i = 0; ok && i < inventory->count; i++) {
            if (inventory->entries[i].type == INVENTORY_FILE)
                ok = check_file(&checker, &inventory->entries[i], error);
        }
        folder_free(&checker.folder);
        if (ok)
            compare_with_history(card, checker.source);
    }
    return ok;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* FAT has no change time, and what its drivers give for one can differ from one look to the next.
 */
static bool is_same(const struct card_source *source, const struct inventory_entry *a,
                    const struct inventory_entry *b)
{
    return a->type == b->type &&
           (a->type != INVENTORY_FILE ||
            (a->size == b->size && is_same_time(a->modified, b->modified) &&
             (source->storage.card_like || is_same_time(a->changed, b->changed))));
}

/* The Finder, and the system that has mounted the card, write these at any time. */
static bool is_incidental(const struct inventory_entry *entry)
{
    return entry->type == INVENTORY_SYSTEM || strcmp(path_leaf(entry->path), MHL_FINDER_FILE) == 0;
}

static void compare_scans(struct card *card, const struct card_source *source,
                          const struct inventory *now)
{
    const struct inventory *then = &source->inventory;
    for (const struct inventory_entry *entry = now->entries; entry < now->entries + now->count;
         entry++) {
        const struct inventory_entry *earlier = inventory_find(then, entry->path);
        if (!is_incidental(entry) && !(earlier && is_same(source, earlier, entry)))
            doubt(card, source, entry->path, CAUSE_CHANGED,
                  earlier
                      ? "it changed on the card during the offload"
                      : "it appeared on the card during the offload; run the same command again",
                  true);
    }
    for (const struct inventory_entry *entry = then->entries; entry < then->entries + then->count;
         entry++) {
        if (!is_incidental(entry) && !inventory_find(now, entry->path))
            doubt(card, source, entry->path, CAUSE_CHANGED, "it left the card during the offload",
                  true);
    }
}

bool card_check_unchanged(struct card *card, struct error *error)
{
    for (size_t i = 0; i < card->count && !card_is_gone(card); i++) {
        struct inventory now = {0};
        if (card_scan(card, &card->sources[i], &now, error))
            compare_scans(card, &card->sources[i], &now);
        else if (!card->job->stopped)
            card_doubt(card, &card->sources[i], "", error, true);
        inventory_free(&now);
    }
    return !job_is_stopped(card->job, error);
}

static bool is_covered(const struct card *card, const char *path)
{
    for (const struct card_source *source = card->sources; source < card->sources + card->count;
         source++) {
        const char *rest = path_beneath(path, source->path);
        if (rest && (*source->name || inventory_find(&source->inventory, rest)))
            return true;
    }
    return false;
}

static void check_volume(struct card *card, const struct card_source *source)
{
    struct card_source whole = {
        .path = source->storage.mount_point, .name = "/", .device = source->device};
    struct inventory all = {0};
    struct arena arena = {0};
    struct error why;
    bool covered =
        card_scan(card, &whole, &all, &why) || error_wrap(&why, "the rest of %.400s", whole.path);
    for (size_t i = 0; covered && i < all.count; i++, arena_reset(&arena)) {
        const struct inventory_entry *entry = &all.entries[i];
        const char *path = history_join(&arena, whole.path, entry->path);
        if (entry->type != INVENTORY_FOLDER && !is_incidental(entry) &&
            !sidecar_has_prefix(path_leaf(path)) && !is_covered(card, path))
            covered =
                error_fail(&why, CAUSE_OTHER,
                           "it also holds %.400s, which is in no source; offload %.400s as a whole",
                           entry->path, whole.path);
    }
    if (!covered && !card->job->stopped)
        card_doubt(card, NULL, "", &why, false);
    arena_free(&arena);
    inventory_free(&all);
}

bool card_check_covered(struct card *card, struct error *error)
{
    for (const struct card_source *source = card->sources; source < card->sources + card->count;
         source++) {
        const struct card_source *first = card->sources;
        while (first->device != source->device)
            first++;
        if (first == source && source->storage.card_like &&
            !is_covered(card, source->storage.mount_point))
            check_volume(card, source);
    }
    return !job_is_stopped(card->job, error);
}
