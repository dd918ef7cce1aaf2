#include "services/transfer/mhl/verify.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/job.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/mhl/limits.h"

struct check {
    const struct verify *verify;
    struct inventory inventory;
    struct history history;
    struct msg_tally *tally;
    uint64_t passed; /* files that an earlier try has reported, and this one has yet to pass */
    bool counting;   /* the first of two rounds, which only counts */
    struct error *error;
};

static void report(struct check *check, const char *path, const char *type, enum cause cause,
                   const char *detail)
{
    char reason[ERROR_TEXT_MAX + LIMIT_WORD];
    struct observer *observer = check->verify->observer;
    snprintf(reason, sizeof reason, "%s: %s", type, detail);
    observer->note(observer, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                                    .path = path,
                                                    .type = type,
                                                    .reason = reason,
                                                    .cause = cause});
    check->tally->failed++;
}

/* Counts one file; false if there is no more to do about it now. */
static bool begin_file(struct check *check, uint64_t size)
{
    if (check->counting) {
        check->tally->files++;
        check->tally->bytes += size;
        return false;
    }
    if (!check->passed)
        return true;
    check->passed--;
    check->tally->bytes_done += size;
    return false;
}

static bool compare_contents(struct check *check, const struct inventory_entry *entry,
                             const struct history_record *record)
{
    uint8_t bytes[HASH_ALL_BYTES];
    struct hashes found = {record->hashes.kinds, bytes};
    struct observer *observer = check->verify->observer;
    if (!inventory_hash(check->verify->folder, entry->path, found.kinds, bytes, observer,
                        check->error)) {
        if (!observer->stopped)
            report(check, entry->path, "unchecked", check->error->cause, check->error->text);
        return !observer->stopped;
    }
    if (!hash_agree(found, record->hashes))
        report(check, entry->path, "changed", CAUSE_CHANGED, "its hash is not that in the list");
    return true;
}

static bool compare(struct check *check, const struct inventory_entry *entry,
                    const struct history_record *record)
{
    char text[128];
    if (entry->type == INVENTORY_UNREADABLE) {
        error_format(check->error, FAULT_FAILED, entry->number, "cannot read it");
        report(check, entry->path, "unchecked", check->error->cause, check->error->text);
    } else if (!record) {
        report(check, entry->path, "new", CAUSE_EXISTS, "it is in no list");
    } else if (entry->type == INVENTORY_LINK) {
        report(check, entry->path, "unchecked", CAUSE_WRONG_TYPE,
               "it is a link, which is not followed");
    } else if (entry->type != INVENTORY_FILE || record->type == LIST_FOLDER) {
        report(check, entry->path, "changed", CAUSE_WRONG_TYPE,
               record->type == LIST_FOLDER ? "it is no longer a folder" : "it is no longer a file");
    } else if (record->size != LIST_NO_SIZE && record->size != entry->size) {
        snprintf(text, sizeof text, "it has %" PRIu64 " bytes, and the list says %" PRIu64,
                 entry->size, record->size);
        report(check, entry->path, "changed", CAUSE_CHANGED, text);
    } else if (!record->hashes.kinds) {
        report(check, entry->path, "unchecked", CAUSE_OTHER, "the list has no usable hash for it");
    } else {
        return compare_contents(check, entry, record);
    }
    return true;
}

/* A Mac adds `._` files wherever it is shown a volume that cannot hold its attributes. */
static bool is_of_interest(const struct check *check, const struct inventory_entry *entry,
                           const struct history_record *record)
{
    bool is_folder = entry->type == INVENTORY_FOLDER || entry->type == INVENTORY_UNREADABLE;
    if (record && (record->type == LIST_REFERENCE || !record->scope))
        return record->type != LIST_FOLDER || entry->type != INVENTORY_FOLDER;
    if (history_ignores(&check->history, entry->path, is_folder))
        return false;
    if (record)
        return record->type != LIST_FOLDER || entry->type != INVENTORY_FOLDER;
    return entry->type == INVENTORY_UNREADABLE ||
           (entry->type == INVENTORY_FILE && !entry->flagged &&
            !sidecar_has_prefix(path_leaf(entry->path)));
}

static bool check_entry(struct check *check, const struct inventory_entry *entry)
{
    const struct history_record *record =
        history_match(&check->history, &check->inventory, entry->path);
    uint64_t size = record ? entry->size : 0, before = check->tally->bytes_done;
    if (!is_of_interest(check, entry, record) || !begin_file(check, size))
        return true;
    if (!compare(check, entry, record))
        return false;
    check->tally->files_done++;
    check->tally->bytes_done = before + size;
    return true;
}

static bool check_all(struct check *check)
{
    struct observer *observer = check->verify->observer;
    for (size_t i = 0; i < check->inventory.count; i++) {
        if (!check_entry(check, &check->inventory.entries[i]) ||
            !observer_tick(observer, check->error))
            return false;
    }
    for (struct history_record *record = check->history.first; record; record = record->next) {
        if (history_misses(&check->history, record) && begin_file(check, 0)) {
            report(check, record->path, "missing", CAUSE_NOT_FOUND,
                   record->type == LIST_FOLDER ? "the list has this folder" : "the list has it");
            check->tally->files_done++;
        }
        if (!observer_tick(observer, check->error))
            return false;
    }
    return true;
}

/* A receipt's paths start at the folder that the job copied to, so each may begin with the name of
 * the folder that is checked. */
static bool begins_with_own_name(const struct check *check)
{
    const struct inventory *given = check->verify->given;
    const char *name = check->verify->name;
    for (size_t i = 0; i < given->count; i++) {
        const char *rest = *name ? path_beneath(given->entries[i].path, name) : NULL;
        if (!rest || !*rest || inventory_find(&check->inventory, given->entries[i].path))
            return false;
    }
    return true;
}

static bool take_given(struct check *check)
{
    const struct inventory *given = check->verify->given;
    size_t skip = begins_with_own_name(check) ? strlen(check->verify->name) + 1 : 0;
    for (const struct inventory_entry *at = given->entries; at < given->entries + given->count;
         at++) {
        struct list_item item = {LIST_FILE, at->path + skip, .size = LIST_NO_SIZE,
                                 .hashes = at->hashes};
        if (!history_add(&check->history, &item, check->error))
            return false;
    }
    return true;
}

static bool load(struct check *check)
{
    const struct verify *verify = check->verify;
    struct history_source source = {verify->folder, &check->inventory,
                                    .observer = verify->observer};
    if (!inventory_scan(&check->inventory, verify->folder, NULL, verify->observer, check->error))
        return false;
    if (verify->given)
        return take_given(check);
    if (!history_load(&check->history, &source, check->error) ||
        !history_load_others(&check->history, &source, check->error))
        return false;
    if (!check->history.lists)
        return error_fail(check->error, CAUSE_NOT_FOUND,
                          "it has no history (" MHL_FOLDER "/), MHL file or receipt; give a list "
                          "that is kept elsewhere with --list FILE");
    return check->history.records ||
           error_fail(check->error, CAUSE_NOT_FOUND, "its lists name no file");
}

bool verify_run(const struct verify *verify, struct error *error)
{
    struct msg_tally *tally = &verify->observer->tally;
    struct check check = {.verify = verify,
                          .tally = tally,
                          .passed = tally->files_done,
                          .counting = true,
                          .error = error};
    *tally = (struct msg_tally){.files_done = tally->files_done, .failed = tally->failed};
    bool ok = load(&check) && check_all(&check);
    tally->counted = ok;
    check.counting = false;
    ok = ok && check_all(&check);
    history_free(&check.history);
    inventory_free(&check.inventory);
    return ok;
}
