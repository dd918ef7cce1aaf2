#include "services/transfer/mhl/generation.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/stat.h"
#include "proto/job.h"
#include "services/transfer/disk/incoming.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/mhl/folder_hash.h"
#include "services/transfer/mhl/ignore.h"
#include "services/transfer/mhl/limits.h"
#include "services/transfer/mhl/list_writer.h"

#define FOLDER_NAME_MAX 200 /* that fits in a manifest's name */
#define SIDECAR_PATTERN SIDECAR_PREFIX "*"

/* What is listed of one entry. */
struct line {
    bool listed;
    bool failed; /* a file that differs from its record */
    const struct history_scope *recorded_in;
    struct hashes structure;
};

struct draft {
    const struct generation *asked;
    struct inventory *inventory;
    struct line *lines; /* one for each entry */
    unsigned kinds;     /* of the directory hashes; 0 if there are none */
    struct strings extra_patterns;
    time_t now;
    struct arena arena;
    struct error *error;
};

/* One history's part of it. */
struct part {
    struct draft *draft;
    struct history_scope *scope;
    size_t start, end; /* its entries */
    struct list_writer_header header;
    struct history_generation made;
};

static void add_pattern(struct strings *patterns, const char *pattern)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (strcmp(patterns->items[i], pattern) == 0)
            return;
    }
    if (patterns->count < MHL_PATTERNS_MAX)
        patterns->items[patterns->count++] = pattern;
}

static struct strings new_patterns(struct draft *draft)
{
    return (struct strings){
        (const char **)arena_alloc(&draft->arena, MHL_PATTERNS_MAX * sizeof(char *)), 0};
}

/* So that other tools do not look for what was left out on purpose, or did not arrive as a file. */
static bool find_extra_patterns(struct draft *draft)
{
    bool drops_sidecars = false;
    draft->extra_patterns = new_patterns(draft);
    for (size_t i = 0; i < draft->inventory->count; i++) {
        const struct inventory_entry *entry = &draft->inventory->entries[i];
        if (entry->type == INVENTORY_FILE && !entry->hashes.kinds &&
            sidecar_has_prefix(path_leaf(entry->path)))
            drops_sidecars = true;
    }
    if (drops_sidecars)
        add_pattern(&draft->extra_patterns, SIDECAR_PATTERN);
    for (const struct history_record *at = draft->asked->history->first; at; at = at->next) {
        if (inventory_system_folder(at->path))
            add_pattern(&draft->extra_patterns, inventory_system_folder(at->path));
    }
    return drops_sidecars;
}

/* A hash of a new kind counts only beside one that the history has, so the copy is read for that.
 */
static bool add_recorded_kinds(struct draft *draft, struct inventory_entry *entry, unsigned kinds)
{
    const struct generation *asked = draft->asked;
    kinds |= entry->hashes.kinds;
    if (kinds == entry->hashes.kinds)
        return true;
    uint8_t *bytes = arena_alloc(&draft->inventory->arena, hash_size(kinds));
    if (!inventory_hash(asked->folder, entry->path, kinds, bytes, asked->observer, draft->error))
        return error_wrap(draft->error, "%.400s", entry->path);
    bool same = hash_agree(entry->hashes, (struct hashes){kinds, bytes});
    entry->hashes = (struct hashes){kinds, bytes};
    return same || error_fail(draft->error, CAUSE_CORRUPT, "%.400s has changed since it arrived",
                              entry->path);
}

static bool compare_with_record(struct draft *draft, struct inventory_entry *entry,
                                struct line *line)
{
    struct observer *observer = draft->asked->observer;
    const struct history_record *record =
        history_match(draft->asked->history, draft->inventory, entry->path);
    if (!record || record->type != LIST_FILE || !record->hashes.kinds)
        return true;
    if (!add_recorded_kinds(draft, entry, record->hashes.kinds))
        return false;
    line->recorded_in = record->scope;
    line->failed = !hash_agree(entry->hashes, record->hashes);
    if (line->failed) {
        observer->tally.failed++;
        observer->note(observer,
                       &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                              .path = entry->path,
                                              .reason = "its hash is not that in the history",
                                              .cause = CAUSE_CHANGED});
    }
    return true;
}

static bool choose_lines(struct draft *draft)
{
    bool drops_sidecars = find_extra_patterns(draft);
    for (size_t i = 0; i < draft->inventory->count; i++) {
        struct inventory_entry *entry = &draft->inventory->entries[i];
        bool is_folder = entry->type == INVENTORY_FOLDER, is_file = entry->type == INVENTORY_FILE;
        if (!observer_tick(draft->asked->observer, draft->error))
            return false;
        if (history_ignores(draft->asked->history, entry->path, is_folder) ||
            (drops_sidecars && sidecar_has_prefix(path_leaf(entry->path)))) {
            i = inventory_skip(draft->inventory, i) - 1;
            continue;
        }
        draft->lines[i].listed =
            (is_folder || (is_file && entry->hashes.kinds)) && !list_writer_refusal(entry->path);
        if (!draft->lines[i].listed && (is_folder || is_file))
            draft->kinds = 0;
        if (draft->lines[i].listed && is_file &&
            !compare_with_record(draft, entry, &draft->lines[i]))
            return false;
    }
    return true;
}

/* Of the folder that holds the entries from `start` to `end`, and of each folder among them. */
static void hash_folder(struct draft *draft, size_t start, size_t end, struct hashes *content,
                        struct hashes *structure)
{
    struct folder_hash sums = {0};
    for (size_t i = start, next; i < end; i = next) {
        struct inventory_entry *entry = &draft->inventory->entries[i];
        struct line *line = &draft->lines[i];
        next = entry->type == INVENTORY_FOLDER ? inventory_skip(draft->inventory, i) : i + 1;
        if (!line->listed)
            continue;
        line->structure = entry->hashes;
        if (entry->type == INVENTORY_FOLDER)
            hash_folder(draft, i + 1, next, &entry->hashes, &line->structure);
        folder_hash_add(&sums, draft->kinds, path_leaf(entry->path), entry->hashes,
                        line->structure);
    }
    size_t size = hash_size(draft->kinds);
    uint8_t *bytes = arena_alloc(&draft->inventory->arena, 2 * size);
    folder_hash_end(&sums, draft->kinds, bytes, bytes + size);
    *content = (struct hashes){draft->kinds, bytes};
    *structure = (struct hashes){draft->kinds, bytes + size};
}

static const char *within(const struct history_scope *scope, const char *path)
{
    return *scope->path ? path_beneath(path, scope->path) : path;
}

/* The history that is nested at this entry, or NULL. */
static struct history_scope *nested_at(const struct draft *draft, size_t index)
{
    const struct inventory_entry *entry = &draft->inventory->entries[index];
    return entry->type == INVENTORY_FOLDER && draft->lines[index].listed
               ? history_scope_at(draft->asked->history, entry->path)
               : NULL;
}

static size_t next_in_part(const struct draft *draft, size_t index)
{
    return nested_at(draft, index) ? inventory_skip(draft->inventory, index) : index + 1;
}

static struct list_writer *fill_manifest(struct part *part, int fd)
{
    struct draft *draft = part->draft;
    struct list_writer *writer = list_writer_begin_manifest(fd, &part->header);
    for (size_t i = part->start; i < part->end; i = next_in_part(draft, i)) {
        const struct inventory_entry *entry = &draft->inventory->entries[i];
        const struct line *line = &draft->lines[i];
        const char *path = within(part->scope, entry->path);
        const char *action = line->recorded_in == part->scope ? "verified" : "original";
        if (line->listed && entry->type == INVENTORY_FILE)
            list_writer_add_file(writer, path, entry, line->failed ? "failed" : action);
        else if (line->listed)
            list_writer_add_folder(writer, path, entry, line->structure);
    }
    for (size_t i = part->start; i < part->end; i = next_in_part(draft, i)) {
        const struct history_scope *nested = nested_at(draft, i);
        if (nested)
            list_writer_add_reference(writer,
                                      arena_format(&draft->arena, "%s/" MHL_FOLDER "/%s",
                                                   within(part->scope, nested->path),
                                                   nested->last->name),
                                      nested->last->c4);
    }
    return writer;
}

static struct list_writer *fill_chain(struct part *part, int fd)
{
    struct list_writer *writer = list_writer_begin_chain(fd);
    for (const struct history_generation *at = part->scope->first; at; at = at->next)
        list_writer_add_generation(writer, at);
    list_writer_add_generation(writer, &part->made);
    return writer;
}

/* Leaves it under its temporary name. */
static bool write_and_read_back(struct part *part, struct incoming *incoming, const char *folder,
                                bool is_chain, uint8_t *c4)
{
    const struct generation *asked = part->draft->asked;
    struct error *error = part->draft->error;
    uint8_t found[HASH_BYTES_MAX];
    int fd = incoming_create(incoming, asked->folder, error);
    if (fd < 0)
        return false;
    fchmod(fd, asked->mode); /* not every volume has modes */
    bool ok = list_writer_end((is_chain ? fill_chain : fill_manifest)(part, fd), c4, error) &&
              incoming_sync(fd, error);
    struct error later;
    ok = incoming_close(incoming, fd, -1, ok ? error : &later) && ok;
    const char *path = history_join(&part->draft->arena, folder, incoming->temporary.name);
    return ok &&
           inventory_hash(asked->folder, path, 1U << HASH_C4, found, asked->observer, error) &&
           (memcmp(found, c4, sizeof found) == 0 ||
            error_fail(error, CAUSE_CORRUPT, "the disk gave back other bytes than were written"));
}

static bool write_list(struct part *part, const char *name, bool is_chain, uint8_t *c4)
{
    struct draft *draft = part->draft;
    struct folder *folder = draft->asked->folder;
    const char *place = history_join(&draft->arena, part->scope->path, MHL_FOLDER);
    const char *path = history_join(&draft->arena, place, name);
    struct incoming incoming;
    bool ok = incoming_lock(&incoming, folder, path, NULL, draft->error);
    if (ok && !write_and_read_back(part, &incoming, place, is_chain, c4)) {
        incoming_discard(&incoming, folder, path);
        ok = false;
    }
    return (ok &&
            incoming_publish(&incoming, folder, path, is_chain && part->scope->first,
                             draft->error) &&
            incoming_sync(folder->fd, draft->error)) ||
           error_wrap(draft->error, "cannot write %.400s", path);
}

static void name_manifest(struct part *part, time_t when)
{
    struct draft *draft = part->draft;
    const struct history_scope *scope = part->scope;
    const char *name = *scope->path ? path_leaf(scope->path) : draft->asked->name;
    if (!*name || strlen(name) > FOLDER_NAME_MAX || list_writer_refusal(name) ||
        strpbrk(name, "\r\n"))
        name = "folder";
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%Y-%m-%d_%H%M%SZ", gmtime_r(&when, &parts));
    part->made.number = scope->last ? scope->last->number + 1 : 1;
    part->made.name =
        arena_format(&draft->arena, "%04" PRIu64 "_%s_%s.mhl", part->made.number, name, date);
}

static bool is_name_taken(struct part *part, int top)
{
    const char *path = history_join(&part->draft->arena, MHL_FOLDER, part->made.name);
    return fstatat(top, path, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Each manifest has a new name, so no later run would meet the partial file of a killed one. */
static void drop_partial_lists(int top)
{
    struct stat status;
    int fd = openat(top, MHL_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd >= 0 && fstat(fd, &status) == 0 ? fdopendir(fd) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct path_lock *lock =
            path_is_temporary(entry->d_name)
                ? path_lock_take(status.st_dev, status.st_ino, entry->d_name, NULL)
                : NULL;
        if (lock) {
            unlinkat(fd, entry->d_name, 0);
            path_lock_release(lock);
        }
    }
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
}

static struct strings choose_patterns(struct part *part, struct strings inherited)
{
    static const char *usual[] = {MHL_FINDER_FILE, MHL_FOLDER, MHL_FOLDER "/"};
    struct strings patterns = new_patterns(part->draft), own = part->scope->patterns;
    if (!own.count)
        own = (struct strings){usual, COUNT_OF(usual)};
    for (size_t i = 0; i < own.count; i++)
        patterns.items[patterns.count++] = own.items[i];
    for (size_t i = 0; i < inherited.count; i++) {
        if (ignore_applies_anywhere(inherited.items[i]) && *inherited.items[i] != '!')
            add_pattern(&patterns, inherited.items[i]);
    }
    return patterns;
}

/* Making ascmhl/ would give the folder another time than it has on the card. */
static bool write_lists(struct part *part)
{
    struct draft *draft = part->draft;
    struct folder *folder = draft->asked->folder;
    struct stat before;
    uint8_t c4[HASH_BYTES_MAX];
    if (part->scope->generations >= MHL_GENERATIONS_MAX)
        return error_fail(draft->error, CAUSE_LIMIT,
                          "its history is at the limit of %d generations", MHL_GENERATIONS_MAX);
    int fd = folder_enter_all(folder, part->scope->path, draft->error);
    if (fd < 0 ||
        (fstat(fd, &before) < 0 && !error_system(draft->error, "cannot look at the copy")))
        return false;
    drop_partial_lists(fd);
    /* An attempt in this same second may have left its manifest, and never reached the chain. */
    time_t when = draft->now;
    do
        name_manifest(part, when++);
    while (is_name_taken(part, fd));
    if (!write_list(part, part->made.name, false, part->made.c4) ||
        !write_list(part, MHL_CHAIN, true, c4))
        return false;
    fd = folder_enter_all(folder, part->scope->path, draft->error);
    if (fd >= 0 && !draft->asked->partial)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, stat_modified(&before)});
    return fd >= 0;
}

/* Nested histories come first, because a manifest holds the hashes of theirs. */
static bool write_part(struct part *part, struct strings inherited)
{
    struct draft *draft = part->draft;
    part->header.host = draft->asked->host;
    part->header.now = draft->now;
    part->header.patterns = choose_patterns(part, inherited);
    for (size_t i = part->start; i < part->end; i = next_in_part(draft, i)) {
        struct history_scope *nested = nested_at(draft, i);
        if (!nested)
            continue;
        struct part *inner = arena_alloc(&draft->arena, sizeof *inner);
        *inner = (struct part){draft, nested, i + 1, inventory_skip(draft->inventory, i),
                               .header = {.content = draft->inventory->entries[i].hashes,
                                          .structure = draft->lines[i].structure}};
        if (!write_part(inner, part->header.patterns))
            return false;
        struct history_generation *made = arena_alloc(&draft->asked->history->arena, sizeof *made);
        *made = inner->made;
        made->name = arena_text(&draft->asked->history->arena, made->name);
        nested->last = nested->last->next = made;
    }
    return write_lists(part);
}

bool generation_write(const struct generation *generation, struct error *error)
{
    struct draft draft = {.asked = generation,
                          .inventory = generation->inventory,
                          .kinds = generation->partial ? 0 : generation->kinds,
                          .now = time(NULL),
                          .error = error};
    struct part top = {&draft, generation->history->scopes, .end = draft.inventory->count};
    draft.lines = arena_alloc(&draft.arena, (top.end + 1) * sizeof *draft.lines);
    bool ok = hash_check_allowed(generation->kinds, error) && choose_lines(&draft);
    if (ok)
        hash_folder(&draft, 0, top.end, &top.header.content, &top.header.structure);
    ok = ok && write_part(&top, draft.extra_patterns);
    arena_free(&draft.arena);
    return ok;
}
