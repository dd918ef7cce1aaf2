/* The journals in the state folder: one for each partial file, and one for each folder that a job
 * is writing in. A journal has two halves that are written in turn, each with a checksum, so a torn
 * write loses one checkpoint, and a full disk can still be recorded. */
#pragma once

#include "lib/config/home.h"
#include "proto/messages.h"
#include "services/transfer/common/context.h"

#define JOURNAL_VERSION 1
#define JOURNAL_RANGES 256 /* later ones are left out, and so are sent again */

struct home_path journal_folder(const struct home *home);
/* The journal of the partial file `temporary` in an absolute folder. */
struct home_path journal_of(const struct home *home, const char *folder, size_t length,
                            const char *temporary);
/* The same, in the folder that holds an absolute path. */
struct home_path journal_beside(const struct home *home, const char *path, const char *temporary);
/* The log of chunk digests that lies beside a partial file's journal. */
struct home_path journal_digests(const char *journal);
/* Removes that too. */
void journal_remove(const char *journal);
bool journal_exists(const struct home *home, const char *folder, const char *temporary);

/* The newest whole record; false if there is none that this release can read. */
bool journal_read(const char *journal, struct msg_journal_record *out, struct arena *arena);
/* Sets the record's version and advances its serial. */
bool journal_write(const char *journal, struct msg_journal_record *record, bool sync,
                   struct error *error);

/* A journal which says that this process is writing beneath a folder, so that the temporary files
 * are found after a crash. `folder` is a real, absolute path; `owner` tells its marks apart. */

struct home_path journal_of_job(const struct context *ctx, const char *folder, const void *owner);
/* A failure is only logged: it costs tidiness, not data. */
void journal_begin_job(const struct context *ctx, const char *folder, const void *owner,
                       const char *peer);
void journal_end_job(const struct context *ctx, const char *folder, const void *owner);

/* What the journals other than `owner`'s tell of a folder, and of those above and below it. */
struct journal_others {
    bool job;        /* one is writing there, or was killed while it did */
    bool killed_job; /* so temporary files with no journal may be left */
    bool partial;    /* a partial file with a journal is there */
};

struct journal_others journal_find_others(const struct context *ctx, const char *folder,
                                          const void *owner);
