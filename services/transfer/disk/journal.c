#include "services/transfer/disk/journal.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/byte_order.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "proto/packed.h"

/* A half is the low 8 bytes of the record's digest, its length in 8 bytes (both big-endian), the
 * packed record, and zeros. */
#define HEAD 16
#define PAGE 4096
#define RECORD_MAX (512 + JOURNAL_RANGES * 20) /* besides the path */
#define JOURNAL_MAX ((size_t)1 << 20)

struct home_path journal_folder(const struct home *home)
{
    return home_file(home->state, "journal");
}

struct home_path journal_of(const struct home *home, const char *folder, size_t length,
                            const char *temporary)
{
    char *key = memory_format("%.*s/%s", (int)length, folder, temporary);
    char name[48];
    stpcpy(stpcpy(name, "journal/"), digest_format(digest_of(key, strlen(key))).text);
    free(key);
    return home_file(home->state, name);
}

struct home_path journal_beside(const struct home *home, const char *path, const char *temporary)
{
    return journal_of(home, path, (size_t)(strrchr(path, '/') - path), temporary);
}

struct home_path journal_digests(const char *journal)
{
    struct home_path out;
    snprintf(out.path, sizeof out.path, "%s.digests", journal);
    return out;
}

void journal_remove(const char *journal)
{
    unlink(journal_digests(journal).path);
    unlink(journal);
}

bool journal_exists(const struct home *home, const char *folder, const char *temporary)
{
    return access(journal_of(home, folder, strlen(folder), temporary).path, F_OK) == 0;
}

static bool read_half(const uint8_t *half, size_t size, struct msg_journal_record *out,
                      struct arena *arena)
{
    struct cursor cursor = cursor_over(half, size);
    uint64_t check = cursor_number(&cursor, 8), length = cursor_number(&cursor, 8);
    struct blob record = {cursor_take(&cursor, length), length};
    struct error ignored;
    return !cursor.failed && check == digest_of(record.data, record.size).low &&
           packed_decode(schema_journal_record(), record, out, arena, &ignored) &&
           out->version == JOURNAL_VERSION && *out->path == '/';
}

bool journal_read(const char *journal, struct msg_journal_record *out, struct arena *arena)
{
    struct buffer bytes = {0};
    struct error ignored;
    bool found = false;
    size_t halves = file_read(journal, JOURNAL_MAX, &bytes, &ignored) ? 2 : 0;
    for (size_t i = 0; i < halves; i++) {
        struct msg_journal_record record;
        if (read_half(bytes.data + i * (bytes.size / 2), bytes.size / 2, &record, arena) &&
            (!found || record.serial > out->serial)) {
            *out = record;
            found = true;
        }
    }
    buffer_free(&bytes);
    return found;
}

struct journal_others journal_find_others(const struct context *ctx, const char *folder,
                                          const void *owner)
{
    struct home_path journals = journal_folder(ctx->home), own = journal_of_job(ctx, folder, owner);
    DIR *entries = opendir(journals.path);
    struct arena arena = {0};
    struct journal_others found = {0};
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        arena_reset(&arena);
        const char *journal = arena_format(&arena, "%s/%s", journals.path, entry->d_name);
        struct msg_journal_record record;
        if (strchr(entry->d_name, '.') || strcmp(journal, own.path) == 0 ||
            !journal_read(journal, &record, &arena) ||
            strncmp(record.path, folder, strnlen(record.path, strlen(folder))) != 0)
            continue;
        found.partial = found.partial || !record.process;
        found.job = found.job || record.process;
        found.killed_job = found.killed_job || (record.process && record.process != ctx->process);
    }
    arena_free(&arena);
    if (entries)
        closedir(entries);
    return found;
}

bool journal_write(const char *journal, struct msg_journal_record *record, bool sync,
                   struct error *error)
{
    bool first = !record->serial++;
    record->version = JOURNAL_VERSION;
    struct msg_journal_record kept = *record;
    kept.have.count = kept.have.count < JOURNAL_RANGES ? kept.have.count : JOURNAL_RANGES;
    struct buffer packed = {0};
    packed_encode(schema_journal_record(), &kept, &packed);

    /* The first record is the second half, and brings the first with it to take up the space. */
    size_t half = (HEAD + RECORD_MAX + strlen(record->path) + PAGE - 1) / PAGE * PAGE;
    size_t size = first ? 2 * half : half;
    uint8_t *bytes = memory_zeroed(size), *start = bytes + size - half;
    uint64_t head[] = {byte_order_big64(digest_of(packed.data, packed.size).low),
                       byte_order_big64(packed.size)};
    memcpy(start, head, HEAD);
    memcpy(start + HEAD, packed.data, packed.size);

    int fd = open(journal, O_WRONLY | O_CLOEXEC | (first ? O_CREAT | O_TRUNC : 0), 0600);
    off_t offset = first ? 0 : (off_t)(record->serial % 2 * half);
    bool ok = (fd >= 0 && lseek(fd, offset, SEEK_SET) >= 0 && file_write_all(fd, bytes, size) &&
               (!sync || disk_sync(fd))) ||
              error_system(error, "cannot write the journal %s", journal);
    if (fd >= 0)
        close(fd);
    if (!ok)
        record->serial = 0;
    free(bytes);
    buffer_free(&packed);
    return ok;
}

struct home_path journal_of_job(const struct context *ctx, const char *folder, const void *owner)
{
    char unique[48];
    snprintf(unique, sizeof unique, "%" PRIx64 "-%p", ctx->process, owner);
    return journal_of(ctx->home, folder, strlen(folder), unique);
}

void journal_begin_job(const struct context *ctx, const char *folder, const void *owner,
                       const char *peer)
{
    struct error error;
    struct msg_journal_record record = {.path = folder, .peer = peer, .process = ctx->process};
    if (!journal_write(journal_of_job(ctx, folder, owner).path, &record, false, &error))
        log_warn("%s", error.text);
}

void journal_end_job(const struct context *ctx, const char *folder, const void *owner)
{
    unlink(journal_of_job(ctx, folder, owner).path);
}
