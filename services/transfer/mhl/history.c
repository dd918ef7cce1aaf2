#include "services/transfer/mhl/history.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <utf8proc.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/mhl/ignore.h"
#include "services/transfer/mhl/limits.h"
#include "services/transfer/mhl/list_reader.h"

#define READ_BYTES (64 << 10)
#define TREE_NODE_BYTES 48

/* The reading of one list. */
struct reading {
    struct history *history;
    const struct history_source *source;
    struct history_scope *scope; /* NULL for a list that is in no history */
    const char *base;            /* the folder that its paths start at */
    bool is_chain, is_last;      /* of the scope's manifests */
    struct arena scratch;
};

char *history_join(struct arena *arena, const char *folder, const char *path)
{
    return arena_format(arena, "%s%s%s", folder, *folder && *path ? "/" : "", path);
}

static char *folder_of(struct arena *arena, const char *path)
{
    size_t length = (size_t)(path_leaf(path) - path);
    return arena_copy(arena, path, length ? length - 1 : 0);
}

bool history_is_chain(const char *path)
{
    static const char tail[] = MHL_FOLDER "/" MHL_CHAIN;
    size_t length = strlen(path), start = length - (sizeof tail - 1);
    return length >= sizeof tail - 1 && strcmp(path + start, tail) == 0 &&
           (!start || path[start - 1] == '/');
}

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct history_record *)a)->path,
                  ((const struct history_record *)b)->path);
}

static struct history_record *find(const struct history *history, const char *path)
{
    struct history_record *const *found = (struct history_record *const *)tfind(
        &(struct history_record){.path = path}, &history->index, compare_records);
    return found ? *found : NULL;
}

static bool spend(struct history *history, size_t memory, struct error *error)
{
    history->memory += memory;
    return (history->records < MHL_ENTRIES_MAX && history->memory <= MHL_MEMORY_MAX) ||
           error_fail(error, CAUSE_LIMIT,
                      "the lists are over the limit of %d entries, or %zu MiB for their paths",
                      MHL_ENTRIES_MAX, MHL_MEMORY_MAX >> 20);
}

static bool add_record(struct history *history, const struct history_scope *scope,
                       const struct list_item *item, struct error *error)
{
    struct history_record *record = find(history, item->path);
    struct history_record *old = item->previous ? find(history, item->previous) : NULL;
    if (old && old != record)
        old->renamed = true;
    if (record && !record->renamed && (record->hashes.kinds || !item->hashes.kinds))
        return true;
    struct hashes hashes = old && old->hashes.kinds ? old->hashes : item->hashes;
    size_t size = hash_size(hashes.kinds);
    if (!spend(history, sizeof *record + TREE_NODE_BYTES + strlen(item->path) + size, error))
        return false;
    if (!record) {
        record = arena_alloc(&history->arena, sizeof *record);
        record->path = arena_text(&history->arena, item->path);
        tsearch(record, &history->index, compare_records);
        *(history->last ? &history->last->next : &history->first) = record;
        history->last = record;
        history->records++;
    }
    record->scope = scope;
    record->type = item->type;
    record->size = item->size;
    record->renamed = false;
    if (size)
        hashes.bytes = (const uint8_t *)arena_copy(&history->arena, hashes.bytes, size);
    record->hashes = hashes;
    history->kinds |= item->type == LIST_FILE ? hashes.kinds : 0;
    return true;
}

bool history_add(struct history *history, const struct list_item *item, struct error *error)
{
    return add_record(history, NULL, item, error);
}

static bool add_generation(struct reading *reading, const struct list_item *item,
                           struct error *error)
{
    struct history_scope *scope = reading->scope;
    const uint8_t *c4 = hash_get(item->hashes, HASH_C4);
    if (!c4 || strchr(item->path, '/'))
        return error_fail(error, CAUSE_CORRUPT, "a generation needs a file's name and its C4 ID");
    if (++scope->generations > MHL_GENERATIONS_MAX)
        return error_fail(error, CAUSE_LIMIT, "it is over the limit of %d generations",
                          MHL_GENERATIONS_MAX);
    struct history_generation *generation =
        arena_alloc(&reading->history->arena, sizeof *generation);
    generation->name = arena_text(&reading->history->arena, item->path);
    generation->number = item->number ? item->number : scope->generations;
    memcpy(generation->c4, c4, sizeof generation->c4);
    *(scope->last ? &scope->last->next : &scope->first) = generation;
    scope->last = generation;
    return spend(reading->history, sizeof *generation + strlen(item->path), error);
}

static bool add_pattern(struct reading *reading, const char *pattern, struct error *error)
{
    struct strings *patterns = &reading->scope->patterns;
    struct arena *arena = &reading->history->arena;
    if (patterns->count == MHL_PATTERNS_MAX || strlen(pattern) > MHL_PATTERN_BYTES_MAX)
        return error_fail(error, CAUSE_LIMIT,
                          "it is over the limit of %d ignore patterns of %d bytes",
                          MHL_PATTERNS_MAX, MHL_PATTERN_BYTES_MAX);
    size_t room = patterns->count ? 0 : MHL_PATTERNS_MAX * sizeof(char *);
    if (room)
        patterns->items = (const char **)arena_alloc(arena, room);
    patterns->items[patterns->count++] = arena_text(arena, pattern);
    return spend(reading->history, room + 4 * strlen(pattern), error);
}

/* Only the last generation says what is ignored, and which histories are nested. */
static bool take(void *context, const struct list_item *given, struct error *error)
{
    struct reading *reading = context;
    struct list_item item = *given;
    if (reading->is_chain != (item.type == LIST_GENERATION))
        return error_fail(error, CAUSE_CORRUPT, "it is %s",
                          reading->is_chain ? "not a chain" : "a chain; name its history's folder");
    if (item.type == LIST_GENERATION)
        return add_generation(reading, &item, error);
    if ((item.type == LIST_PATTERN || item.type == LIST_REFERENCE) && !reading->is_last)
        return true;
    if (item.type == LIST_PATTERN)
        return add_pattern(reading, item.path, error);
    arena_reset(&reading->scratch);
    item.path = history_join(&reading->scratch, reading->base, item.path);
    if (item.previous)
        item.previous = history_join(&reading->scratch, reading->base, item.previous);
    if (strlen(item.path) > LIMIT_PATH)
        return error_fail(error, CAUSE_LIMIT, "a path is over the limit of %d bytes", LIMIT_PATH);
    return add_record(reading->history, reading->scope, &item, error);
}

static bool check_size(struct history *history, uint64_t size, struct error *error)
{
    history->bytes_read += size;
    if (size > MHL_LIST_BYTES_MAX)
        return error_fail(error, CAUSE_LIMIT, "it has %s, which is over the limit of %s",
                          text_bytes(size).text, text_bytes(MHL_LIST_BYTES_MAX).text);
    return history->bytes_read <= MHL_ALL_LISTS_BYTES_MAX ||
           error_fail(error, CAUSE_LIMIT, "the lists together are over the limit of %s",
                      text_bytes(MHL_ALL_LISTS_BYTES_MAX).text);
}

static bool parse_file(struct reading *reading, int fd, uint64_t size, const char *path,
                       struct hasher *hasher, struct error *error)
{
    struct list_reader *reader = list_reader_new(path, take, reading);
    uint8_t *block = memory_resize(NULL, 1, READ_BYTES);
    bool ok = true;
    ssize_t got = 1;
    for (uint64_t at = 0; ok && got > 0; at += (uint64_t)got) {
        got = at < size ? file_read_at(fd, block, READ_BYTES, at) : 0;
        if (got > 0)
            hash_add(hasher, block, (size_t)got);
        ok = (got >= 0 || error_system(error, "cannot read it")) &&
             list_reader_feed(reader, (struct blob){block, (size_t)got}, error) &&
             observer_tick(reading->source->observer, error);
    }
    free(block);
    list_reader_free(reader);
    return ok;
}

/* `c4` is what the file must have, or NULL. */
static bool read_list(struct reading reading, const char *path, const uint8_t *c4,
                      struct error *error)
{
    struct stat status;
    uint8_t found[HASH_BYTES_MAX];
    int fd = folder_open_file(reading.source->folder, path, &status, error);
    struct hasher *hasher = hash_begin(c4 ? 1U << HASH_C4 : 0);
    bool ok = fd >= 0 && check_size(reading.history, (uint64_t)status.st_size, error) &&
              parse_file(&reading, fd, (uint64_t)status.st_size, path, hasher, error);
    hash_end(hasher, found);
    if (ok && c4 && memcmp(found, c4, sizeof found) != 0)
        ok = error_fail(error, CAUSE_CORRUPT, "it has changed since its chain recorded it");
    if (fd >= 0)
        close(fd);
    arena_free(&reading.scratch);
    reading.history->lists += !reading.is_chain;
    return ok || (!reading.source->observer->stopped &&
                  error_wrap(error, "cannot use the hash list %.400s", path));
}

static bool is_list_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".mhl") == 0 && !sidecar_has_prefix(path_leaf(path));
}

static bool is_same_patterns(struct strings a, struct strings b)
{
    for (size_t i = 0; i < a.count && a.count == b.count; i++) {
        if (strcmp(a.items[i], b.items[i]) != 0)
            return false;
    }
    return a.count == b.count;
}

static bool load_scope(struct history *history, const struct history_source *source,
                       struct history_scope *scope, struct error *error)
{
    struct reading reading = {history, source, scope, scope->path, .is_chain = true};
    struct arena *arena = &history->arena;
    const char *folder = history_join(arena, scope->path, MHL_FOLDER);
    const char *chain = history_join(arena, folder, MHL_CHAIN);
    if (!read_list(reading, chain, NULL, error))
        return false;
    if (!scope->first)
        return error_fail(error, CAUSE_CORRUPT, "the chain %.400s names no manifest", chain);
    reading.is_chain = false;
    for (struct history_generation *at = scope->first; at && !source->chains_only; at = at->next) {
        char *path = memory_format("%s/%s", folder, at->name);
        reading.is_last = !at->next;
        bool ok = read_list(reading, path, at->c4, error);
        free(path);
        if (!ok)
            return false;
    }
    const struct history_scope *later = scope + 1;
    scope->owns_ignore = later == history->scopes + history->scope_count ||
                         !is_same_patterns(scope->patterns, later->patterns);
    scope->ignore =
        scope->owns_ignore ? ignore_new(scope->patterns, &history->memory) : later->ignore;
    return spend(history, 0, error);
}

/* Sets `*has_chain` if the entry at `index` is a history's folder. */
static bool look_for_chain(const struct history_source *source, size_t index, bool *has_chain,
                           struct error *error)
{
    const struct inventory *inventory = source->inventory;
    const struct inventory_entry *entry = &inventory->entries[index];
    bool has_list = false;
    *has_chain = false;
    if (strcmp(path_leaf(entry->path), MHL_FOLDER) != 0)
        return true;
    if (entry->type == INVENTORY_UNREADABLE) {
        error_format(error, FAULT_FAILED, entry->number, "cannot read %.400s", entry->path);
        return false;
    }
    for (size_t i = index + 1, end = inventory_skip(inventory, index); i < end;
         i = inventory_skip(inventory, i)) {
        *has_chain = *has_chain || history_is_chain(inventory->entries[i].path);
        has_list = has_list || is_list_name(inventory->entries[i].path);
    }
    return *has_chain || !has_list || source->forgives_chain ||
           error_fail(error, CAUSE_CORRUPT, "the history %.400s has lost its chain, " MHL_CHAIN,
                      entry->path);
}

static int compare_scopes(const void *a, const void *b)
{
    return inventory_compare(((const struct history_scope *)a)->path,
                             ((const struct history_scope *)b)->path);
}

/* The deepest first, because a file's record belongs to the history that is closest to it. */
bool history_load(struct history *history, const struct history_source *source, struct error *error)
{
    struct buffer scopes = {0};
    bool ok = true, top_has_chain = false;
    buffer_add(&scopes, &(struct history_scope){.path = ""}, sizeof(struct history_scope));
    for (size_t i = 0; ok && i < source->inventory->count; i++) {
        const char *path = source->inventory->entries[i].path;
        bool has_chain;
        ok = look_for_chain(source, i, &has_chain, error);
        if (has_chain && path_leaf(path) == path)
            top_has_chain = true;
        else if (has_chain)
            buffer_add(&scopes, &(struct history_scope){.path = folder_of(&history->arena, path)},
                       sizeof(struct history_scope));
    }
    history->scopes = (void *)scopes.data;
    history->scope_count = scopes.size / sizeof *history->scopes;
    qsort(history->scopes, history->scope_count, sizeof *history->scopes, compare_scopes);
    for (size_t i = history->scope_count; ok && i-- > !top_has_chain;)
        ok = load_scope(history, source, &history->scopes[i], error);
    return ok;
}

bool history_load_list(struct history *history, const struct history_source *source,
                       const char *path, struct error *error)
{
    struct reading reading = {history, source, .base = folder_of(&history->arena, path)};
    return read_list(reading, path, NULL, error);
}

static bool is_receipt(struct folder *folder, const char *path)
{
    uint8_t start[256];
    struct error ignored;
    int fd = folder_open_file(folder, path, &(struct stat){0}, &ignored);
    if (fd < 0)
        return false;
    ssize_t got = file_read_at(fd, start, sizeof start, 0);
    close(fd);
    return got > 0 && list_reader_sees_receipt((struct blob){start, (size_t)got});
}

/* A list is not expected to name itself. */
static bool load_other(struct history *history, const struct history_source *source,
                       struct inventory_entry *entry, struct error *error)
{
    entry->flagged = true;
    return history_load_list(history, source, entry->path, error);
}

bool history_load_others(struct history *history, const struct history_source *source,
                         struct error *error)
{
    const struct inventory *inventory = source->inventory;
    bool ok = true;
    for (size_t i = 0; ok && !history->scopes->first && i < inventory->count; i++) {
        struct inventory_entry *entry = &inventory->entries[i];
        if (history_scope_at(history, entry->path))
            i = inventory_skip(inventory, i) - 1;
        else if (entry->type == INVENTORY_FILE && is_list_name(entry->path))
            ok = load_other(history, source, entry, error);
    }
    bool seeks = !history->lists;
    for (size_t i = 0; ok && seeks && i < inventory->count; i = inventory_skip(inventory, i)) {
        struct inventory_entry *entry = &inventory->entries[i];
        if (entry->type == INVENTORY_FILE && is_receipt(source->folder, entry->path))
            ok = load_other(history, source, entry, error);
        ok = ok && observer_tick(source->observer, error);
    }
    return ok;
}

void history_free(struct history *history)
{
    for (size_t i = 0; i < history->scope_count; i++) {
        if (history->scopes[i].owns_ignore)
            ignore_free(history->scopes[i].ignore);
    }
    free(history->scopes);
    memory_free_tree(&history->index);
    arena_free(&history->arena);
    *history = (struct history){0};
}

struct history_record *history_match(struct history *history, const struct inventory *inventory,
                                     const char *path)
{
    utf8proc_uint8_t *(*const forms[])(const utf8proc_uint8_t *) = {utf8proc_NFC, utf8proc_NFD};
    struct history_record *record = find(history, path);
    for (size_t i = 0; !record && i < COUNT_OF(forms) && !path_is_ascii(path); i++) {
        char *other = (char *)forms[i]((const utf8proc_uint8_t *)path);
        if (other && !inventory_find(inventory, other))
            record = find(history, other);
        free(other);
    }
    if (!record || record->renamed)
        return NULL;
    record->found = true;
    return record;
}

bool history_misses(const struct history *history, const struct history_record *record)
{
    return !record->found && !record->renamed && !inventory_system_folder(record->path) &&
           (record->type == LIST_REFERENCE || !record->scope ||
            !history_ignores(history, record->path, record->type == LIST_FOLDER));
}

struct history_scope *history_scope_at(const struct history *history, const char *path)
{
    if (!history->scope_count)
        return NULL;
    return bsearch(&(struct history_scope){.path = path}, history->scopes, history->scope_count,
                   sizeof *history->scopes, compare_scopes);
}

bool history_ignores(const struct history *history, const char *path, bool is_folder)
{
    char part[LIMIT_PATH + 1];
    const struct history_scope *above[PATH_DEPTH_MAX + 1] = {history->scopes};
    size_t count = history->scope_count != 0;
    text_copy(part, sizeof part, path);
    for (char *name = part, *end;; name = end + 1) {
        end = name + strcspn(name, "/");
        bool last = !*end, folder = is_folder || !last;
        *end = '\0';
        if (strcmp(name, MHL_FINDER_FILE) == 0 || strcmp(name, MHL_FOLDER) == 0)
            return true;
        for (size_t i = 0; i < count; i++) {
            size_t skip = *above[i]->path ? strlen(above[i]->path) + 1 : 0;
            if (ignore_matches(above[i]->ignore, part + skip, folder))
                return true;
        }
        if (last)
            return false;
        const struct history_scope *scope = history_scope_at(history, part);
        if (scope && count < COUNT_OF(above))
            above[count++] = scope;
        *end = '/';
    }
}
