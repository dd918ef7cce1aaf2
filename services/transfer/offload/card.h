/* The sources of an offload, which together are "the card": all that is on it, the hash of each
 * file, and every reason not to erase it. It is only ever read. Once it is open, it is safe from
 * any thread, and only the hashes and the flags of its entries change. */
#pragma once

#include "services/transfer/mhl/folder_call.h"
#include "services/transfer/mhl/history.h"

#define CARD_FOLDERS_MAX 256

/* A source that is a folder; or the sources that are files, which must be in one folder. */
struct card_source {
    const char *path; /* that folder, without links */
    const char *name; /* of its copy in the destination; "" for files */
    struct strings files;
    int root;
    dev_t device;
    struct backing storage;
    struct msg_folder_answer place; /* its device and volume, as a destination would tell them */
    bool is_card;                   /* it is a whole volume, or on a volume like a card's */
    struct inventory inventory;
    struct history history;
    unsigned kinds;        /* of its files' hashes */
    bool keeps_no_history; /* its own is damaged, and cannot be continued */
};

struct card {
    struct job *job;
    struct card_source *sources;
    size_t count;
    enum hash_kind kind;
    uint64_t files, bytes;
    struct strings left_out;  /* globs for the system's own folders */
    struct observer observer; /* it only stops with the job; copy it before use */
    struct arena arena;
    atomic_bool gone;

    pthread_mutex_t lock; /* guards the rest, and the entries */
    struct error doubt;   /* the first reason not to erase it */
    uint64_t doubts;
    bool incomplete; /* a copy of it is not known to hold all that it has */
};

/* Fails if nothing should be copied; card_close it even then. */
bool card_open(struct card *card, struct job *job, struct error *error);
void card_close(struct card *card);

/* Tells the user of a reason not to erase the card. `path` is in the source, which may be NULL.
 * With `incomplete`, no copy counts as verified. */
void card_doubt(struct card *card, const struct card_source *source, const char *path,
                const struct error *why, bool incomplete);
/* The entry that arrives under this path in a destination, or NULL. */
struct inventory_entry *card_find(const struct card *card, const char *path,
                                  struct card_source **source);
/* Keeps a file's hashes, which are of its source's kinds. Others than before are a doubt. */
void card_set_hashes(struct card *card, struct card_source *source, struct inventory_entry *entry,
                     const uint8_t *bytes);
/* The entries that a copy must have, for an `examine` or a `record`. */
bool card_list(struct card *card, const struct card_source *source, struct folder_call *call,
               struct error *error);
/* Lists a source anew, through its path. Fails with CAUSE_NO_VOLUME if it is gone. */
bool card_scan(const struct card *card, const struct card_source *source, struct inventory *out,
               struct error *error);
/* Whether it is gone; that is told once. */
bool card_is_gone(struct card *card);
