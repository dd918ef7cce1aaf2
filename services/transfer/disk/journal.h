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
/* The log of chunk digests that lies beside a partial file's journal. */
struct home_path journal_digests(const char *journal);
/* Removes that too. */
void journal_remove(const char *journal);
bool journal_exists(const struct home *home, const char *folder, const char *temporary);
/* Whether a job other than that of the journal `own` is writing, or was killed while writing, in
 * this absolute folder, above it or below it. */
bool journal_has_other_job(const struct home *home, const char *folder, const char *own);
/* Whether any job may have left partial files there. */
bool journal_has_partials(const struct home *home, const char *folder);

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
