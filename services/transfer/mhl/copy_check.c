#include "services/transfer/mhl/copy_check.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/chunk_log.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/mhl/limits.h"

/* The samples tell cards apart whose files have the same names and sizes. The copy compares every
 * byte later, but by then it may have added files. */
#define SAMPLES_MAX 512
#define SAMPLED_BYTES ((uint64_t)64 << 20) /* in all */
#define PARTIAL_SAMPLE_BYTES ((uint64_t)1 << 20)

bool copy_check_may_differ(const char *path)
{
    return history_is_chain(path) || strcmp(path_leaf(path), MHL_FINDER_FILE) == 0;
}

static bool add_range(int fd, uint64_t at, uint64_t end, struct digest *digest, struct error *error)
{
    uint8_t *block = memory_resize(NULL, 1, LIMIT_CHUNK);
    ssize_t got = 1;
    for (; at < end && got > 0; at += (uint64_t)got) {
        got = file_read_at(fd, block, end - at < LIMIT_CHUNK ? end - at : LIMIT_CHUNK, at);
        if (got > 0)
            digest_add_chunk(digest, at, (uint64_t)got, digest_of(block, (size_t)got));
    }
    bool ok = got >= 0 || error_system(error, "cannot read it");
    free(block);
    return ok;
}

bool copy_check_sample(struct folder *folder, const char *path, uint64_t size,
                       struct msg_card_sample *sample, struct error *error)
{
    if (sample->head > size || sample->tail > size - sample->head ||
        sample->head + sample->tail > SAMPLED_BYTES)
        return error_fail(error, CAUSE_PROTOCOL, "a sample of %.400s is too large", path);
    int fd = folder_open_file(folder, path, &(struct stat){0}, error);
    sample->digest = (struct digest){0};
    bool ok = fd >= 0 && add_range(fd, 0, sample->head, &sample->digest, error) &&
              add_range(fd, size - sample->tail, size, &sample->digest, error);
    if (fd >= 0)
        close(fd);
    return ok || error_wrap(error, "%.400s", path);
}

static bool may_reveal(struct copy_check *check, const char *path)
{
    const char *leaf;
    if (!check->provenance)
        return true;
    int fd = folder_enter(check->folder, path, &leaf, &(struct error){0});
    if (fd < 0)
        return false;
    char *in_job = memory_format("%s%s%s", check->name, *check->name ? "/" : "", path);
    bool own = provenance_has(
        check->provenance,
        (struct provenance_file){in_job, fd, leaf, folder_volume(check->folder)->native});
    free(in_job);
    return own;
}

static bool refuse(struct copy_check *check, const char *path, const char *what,
                   struct error *error)
{
    if (!may_reveal(check, path))
        return error_fail(error, CAUSE_DIFFERS,
                          "it holds a file or folder that did not come from this card");
    return error_fail(error, CAUSE_DIFFERS, "its %.400s %s", path, what);
}

/* What a system or a history adds to any folder says nothing about the card. */
static bool is_incidental(const struct inventory_entry *entry)
{
    const char *leaf = path_leaf(entry->path);
    return entry->type == INVENTORY_SYSTEM || entry->type == INVENTORY_RESERVED ||
           copy_check_may_differ(entry->path) || sidecar_has_prefix(leaf);
}

static bool compare_entry(struct copy_check *check, const struct inventory_entry *found,
                          const struct inventory_entry *own, struct error *error)
{
    if (!own)
        return refuse(check, found->path, "is not on this card", error);
    if (found->type == INVENTORY_UNREADABLE) {
        error_format(error, FAULT_FAILED, found->number, "cannot read its %.400s", found->path);
        return false;
    }
    if (found->type == INVENTORY_FILE && found->size && !may_reveal(check, found->path))
        return error_fail(error, CAUSE_DIFFERS,
                          "its %.400s was not sent by this node, or has changed since",
                          found->path);
    return (found->type == own->type && found->size == own->size) ||
           refuse(check, found->path, "differs from the card's", error);
}

/* Adds to `shared` the index in the card of each file that is there. */
static bool compare_found(struct copy_check *check, struct buffer *shared, struct error *error)
{
    struct inventory *found = &check->found;
    for (size_t i = 0; i < found->count; i++) {
        const struct inventory_entry *entry = &found->entries[i];
        const struct inventory_entry *own = inventory_find(check->card, entry->path);
        const char *leaf = path_leaf(entry->path);
        size_t folder_length = strlen(MHL_FOLDER "/");
        bool in_history = (size_t)(leaf - entry->path) >= folder_length &&
                          strncmp(leaf - folder_length, MHL_FOLDER "/", folder_length) == 0;
        if (is_incidental(entry) || (!own && (in_history || strcmp(leaf, MHL_FOLDER) == 0)))
            continue;
        if (!compare_entry(check, entry, own, error) || !observer_tick(check->observer, error))
            return false;
        if (shared && own->size)
            buffer_add(shared, &(size_t){(size_t)(own - check->card->entries)}, sizeof(size_t));
    }
    return true;
}

static bool scan(struct copy_check *check, struct error *error)
{
    const struct inventory *card = check->card;
    if (*check->name)
        return inventory_scan(&check->found, check->folder, NULL, check->observer, error);
    struct strings only = {(const char **)memory_resize(NULL, card->count + 1, sizeof(char *)), 0};
    for (size_t i = 0; i < card->count; i = inventory_skip(card, i))
        only.items[only.count++] = card->entries[i].path;
    if (!inventory_find(card, MHL_FOLDER))
        only.items[only.count++] = MHL_FOLDER;
    bool ok = inventory_scan(&check->found, check->folder, &only, check->observer, error);
    free((void *)only.items);
    return ok;
}

static bool has_generation(const struct history_scope *scope, const uint8_t *c4)
{
    for (const struct history_generation *at = scope ? scope->first : NULL; at; at = at->next) {
        if (memcmp(at->c4, c4, sizeof at->c4) == 0)
            return true;
    }
    return false;
}

/* A history that is there must go on from the card's. */
static bool compare_histories(struct copy_check *check, bool shares_files, struct error *error)
{
    struct history history = {0};
    struct history_source source = {check->folder, &check->found, check->observer,
                                    .chains_only = true, .forgives_chain = true};
    bool loaded = history_load(&history, &source, error), ok = !check->observer->stopped;
    for (size_t i = 0; ok && loaded && i < history.scope_count; i++) {
        const struct history_scope *scope = &history.scopes[i];
        const char *chain = history_join(&history.arena, scope->path, MHL_FOLDER "/" MHL_CHAIN);
        const struct inventory_entry *own = inventory_find(check->card, chain);
        const uint8_t *c4 = own ? hash_get(own->hashes, HASH_C4) : NULL;
        if (scope->first &&
            (c4 ? !has_generation(scope, c4) : !own && !shares_files && *check->name))
            ok = error_fail(error, CAUSE_DIFFERS, "its history is not this card's");
    }
    history_free(&history);
    return ok;
}

static bool sample_files(struct copy_check *check, const size_t *shared, size_t count,
                         struct msg_folder_answer *answer, struct error *error)
{
    size_t samples = count < SAMPLES_MAX ? count : SAMPLES_MAX;
    for (size_t i = 0; i < samples; i++) {
        uint64_t half = SAMPLED_BYTES / samples / 2;
        struct msg_card_sample *sample = &answer->samples.items[answer->samples.count++];
        sample->index = shared[i * count / samples];
        const struct inventory_entry *own = &check->card->entries[sample->index];
        sample->head = own->size < half ? own->size : half;
        sample->tail = own->size - sample->head < half ? own->size - sample->head : half;
        if (!copy_check_sample(check->folder, own->path, own->size, sample, error) ||
            !observer_tick(check->observer, error))
            return false;
    }
    return true;
}

static bool is_being_written(struct copy_check *check, const char *path)
{
    const char *leaf;
    return folder_enter(check->folder, path, &leaf, &(struct error){0}) >= 0 &&
           path_lock_is_active(check->folder->device, check->folder->inode, leaf);
}

/* How much of its start is as it arrived. Damage, or a hole at its end, says nothing of the card.
 */
static uint64_t sound_head(struct copy_check *check, const char *path, const char *journal,
                           const struct msg_journal_record *record)
{
    struct stat status;
    int fd = folder_open_file(check->folder, path, &status, &(struct error){0});
    if (fd < 0)
        return 0;
    struct home_path digests = journal_digests(journal);
    struct chunk_log log = {digests.path, record->source, .count = record->digests};
    struct ranges head = {0}, sound = {0};
    ranges_add(&head, 0, PARTIAL_SAMPLE_BYTES);
    static const atomic_bool never;
    chunk_log_verify(&log, fd, &head, &sound, &never);
    uint64_t size = ranges_prefix(&sound);
    ranges_free(&head);
    ranges_free(&sound);
    close(fd);
    return size < (uint64_t)status.st_size ? size : (uint64_t)status.st_size;
}

/* Its journal tells which file it is to become. One without a journal holds nothing to resume. */
static bool compare_partial(struct copy_check *check, const char *path,
                            struct msg_folder_answer *answer, struct arena *arena,
                            struct error *error)
{
    struct msg_journal_record record;
    const char *full = history_join(arena, check->path, path), *leaf = path_leaf(full);
    struct home_path journal = journal_beside(check->job->ctx->home, full, leaf);
    if (!journal_read(journal.path, &record, arena) || !record.have.count)
        return !is_being_written(check, path) ||
               error_fail(error, CAUSE_LOCKED, "another job is writing in it");
    const char *meant = path_beneath(record.path, check->path);
    const struct inventory_entry *own = meant ? inventory_find(check->card, meant) : NULL;
    if ((check->provenance && strcmp(record.peer, check->job->request.peer) != 0) || !own ||
        own->size != record.size)
        return error_fail(error, CAUSE_DIFFERS,
                          "it holds a part of a file that is not on this card");
    uint64_t head = sound_head(check, path, journal.path, &record);
    if (!head || answer->samples.count == 2 * (size_t)SAMPLES_MAX)
        return true;
    struct msg_card_sample *sample = &answer->samples.items[answer->samples.count];
    sample->index = (uint64_t)(own - check->card->entries);
    sample->head = head;
    /* An earlier run of this job may have given it its name just now. */
    answer->samples.count += copy_check_sample(check->folder, path, own->size, sample, error);
    return true;
}

bool copy_check_before(struct copy_check *check, struct msg_folder_answer *answer,
                       struct arena *arena, struct error *error)
{
    struct buffer shared = {0};
    answer->samples.items = arena_alloc(arena, sizeof *answer->samples.items * 2 * SAMPLES_MAX);
    bool ok = scan(check, error) && compare_found(check, &shared, error) &&
              compare_histories(check, shared.size != 0, error) &&
              sample_files(check, (void *)shared.data, shared.size / sizeof(size_t), answer, error);
    for (size_t i = 0; ok && i < check->found.count; i++) {
        const char *path = check->found.entries[i].path;
        if (path_is_temporary(path_leaf(path)))
            ok = compare_partial(check, path, answer, arena, error);
    }
    buffer_free(&shared);
    return ok;
}

bool copy_check_after(struct copy_check *check, struct error *error)
{
    if (!scan(check, error) || !compare_found(check, NULL, error))
        return false;
    for (size_t i = 0; i < check->card->count; i++) {
        struct inventory_entry *own = &check->card->entries[i];
        if (inventory_find(&check->found, own->path))
            continue;
        if (!sidecar_has_prefix(path_leaf(own->path)) || (own->hashes.kinds && !disk_is_mac()))
            return error_fail(error, CAUSE_NOT_FOUND, "%.400s is not in the copy", own->path);
        own->hashes.kinds = 0;
    }
    return true;
}
