/* What the hash lists in a folder say of its files: its ASC MHL histories with all their
 * generations, or other lists. All paths start at the folder. Start from {0}. */
#pragma once

#include "services/transfer/mhl/inventory.h"
#include "services/transfer/mhl/list_item.h"

/* The first that any list said of a path. */
struct history_record {
    const char *path;
    struct history_record *next;
    const struct history_scope *scope; /* NULL if it is from another kind of list */
    struct hashes hashes;
    uint64_t size; /* or LIST_NO_SIZE */
    enum list_item_type type;
    bool renamed; /* so the path is no longer expected */
    bool found;   /* see history_match */
};

struct history_generation {
    struct history_generation *next;
    const char *name;
    uint64_t number;
    uint8_t c4[HASH_BYTES_MAX];
};

/* A folder with a history of its own. */
struct history_scope {
    const char *path; /* "" for the top */
    struct history_generation *first, *last;
    size_t generations;
    struct strings patterns; /* of the last generation */
    struct ignore *ignore;
    bool owns_ignore;
};

struct history {
    struct history_scope *scopes; /* the top, even without a generation; then in inventory order */
    size_t scope_count;
    struct history_record *first, *last;
    size_t records;
    size_t lists;   /* that were read, without chains */
    unsigned kinds; /* of the files' hashes */
    void *index;    /* a tsearch tree of the records */
    size_t memory;
    uint64_t bytes_read;
    struct arena arena;
};

struct history_source {
    struct folder *folder;
    const struct inventory *inventory; /* of that folder */
    struct observer *observer;
    bool chains_only;    /* the manifests are not read */
    bool forgives_chain; /* manifests without any chain are passed over, and are no failure */
};

/* Reads every history, and checks each manifest against its chain. Having none is no failure. */
bool history_load(struct history *history, const struct history_source *source,
                  struct error *error);
/* After history_load: reads the MHL files that are in no history's folder; and if there is no list
 * even then, the receipts at the top. The entry of each is `flagged`. */
bool history_load_others(struct history *history, const struct history_source *source,
                         struct error *error);
/* Reads the one list at `path` in the source's folder, whatever its kind. */
bool history_load_list(struct history *history, const struct history_source *source,
                       const char *path, struct error *error);
/* For a history without scopes. */
bool history_add(struct history *history, const struct list_item *item, struct error *error);
void history_free(struct history *history);

/* The record for an entry, or NULL; it is marked as found. A name that the list has in another
 * Unicode form is taken for it, unless the folder has that form too. */
struct history_record *history_match(struct history *history, const struct inventory *inventory,
                                     const char *path);
/* After each entry was matched: whether the record's path should be there, and is not. */
bool history_misses(const struct history *history, const struct history_record *record);

/* The scope of that very folder, or NULL. */
struct history_scope *history_scope_at(const struct history *history, const char *path);
/* Whether the path, or a folder above it, is one that histories leave out. */
bool history_ignores(const struct history *history, const char *path, bool is_folder);
/* Whether it is the path of a history's chain. */
bool history_is_chain(const char *path);
/* Of two paths, of which the first may be "". */
char *history_join(struct arena *arena, const char *folder, const char *path);
