#include "services/transfer/disk/provenance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/byte_order.h"
#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/fd.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"

/* Records are appended to one of 256 shards, `senders/1-XX`, where 1 is the format's version. The
 * folder chooses the shard, so that a job's files mostly go to one shard after another. Each time
 * that a shard doubles, it is cut down to the last two records of each path. */
#define SHARDS 256
#define COMPACT_BYTES ((uint64_t)256 << 10)
/* Compacting holds a shard in memory, so a larger one waits until it is full. */
#define COMPACT_BYTES_MAX ((uint64_t)2 << 20)
#define SHARD_BYTES_MAX ((uint64_t)64 << 20) /* 4 million files; past that it starts again */

/* Both are big-endian digests, and never 0. The key's last byte is the shard. */
struct record {
    uint64_t key;   /* of the path */
    uint64_t proof; /* of the peer, and the file's size, time and inode */
};

/* The record before the newest is for a replacement that failed after it was recorded. */
struct provenance_slot {
    uint64_t key, proofs[2];
};

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static uint64_t shard_of(uint64_t key)
{
    return byte_order_big64(key) % SHARDS;
}

static struct home_path shard_path(const struct home *home, uint64_t shard)
{
    char name[16];
    snprintf(name, sizeof name, "senders/1-%02x", (unsigned char)shard);
    return home_file(home->state, name);
}

static bool make_record(const struct provenance *provenance, struct provenance_file file,
                        struct record *out)
{
    struct disk_version version;
    if (!disk_version(file.fd, file.name, &version))
        return false;
    if (strcmp(file.name, ".") == 0)
        version.size = version.modified_ns = UINT64_MAX;
    char path[3 * LIMIT_PATH];
    size_t length = strlen(provenance->root);
    if (length + strlen(file.path) + 2 > sizeof path)
        return false;
    char *end = stpcpy(stpcpy(stpcpy(path, provenance->root), "/"), file.path);
    uint64_t shard = digest_of(path, (size_t)(path_leaf(path) - path)).low % SHARDS;
    uint64_t key = (digest_of(path, (size_t)(end - path)).low | SHARDS) / SHARDS * SHARDS + shard;
    struct digest peer = digest_of(provenance->peer, strlen(provenance->peer)), proof = {0};
    digest_add_chunk(&proof, version.size, version.modified_ns, peer);
    if (file.stable)
        digest_add_chunk(&proof, version.inode, version.birth_ns, proof);
    *out = (struct record){byte_order_big64(key), byte_order_big64(proof.low | 1)};
    return true;
}

static struct provenance_slot *find_slot(const struct provenance_table *table, uint64_t key)
{
    size_t at = byte_order_big64(key) >> 16;
    for (;; at++) {
        struct provenance_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->key || slot->key == key)
            return slot;
    }
}

static void insert(struct provenance_table *table, struct record record)
{
    if (table->count >= table->capacity / 4 * 3) {
        struct provenance_table old = *table;
        table->capacity = old.capacity ? 2 * old.capacity : 64;
        table->slots = memory_zeroed(table->capacity * sizeof *table->slots);
        for (size_t i = 0; i < old.capacity; i++) {
            if (old.slots[i].key)
                *find_slot(table, old.slots[i].key) = old.slots[i];
        }
        free(old.slots);
    }
    struct provenance_slot *slot = find_slot(table, record.key);
    table->count += !slot->key;
    *slot = (struct provenance_slot){record.key, {record.proof, slot->proofs[0]}};
}

/* Brings the table up to date with an open shard. */
static void load(struct provenance_table *table, uint64_t shard, int fd)
{
    struct stat status = {0};
    if (fstat(fd, &status) < 0 || table->shard != shard || table->inode != status.st_ino ||
        table->loaded > (uint64_t)status.st_size) {
        free(table->slots);
        *table = (struct provenance_table){.shard = shard, .inode = status.st_ino};
    }
    struct record records[1024];
    for (ssize_t got; table->loaded < (uint64_t)status.st_size &&
                      (got = file_read_at(fd, records, sizeof records, table->loaded)) >=
                          (ssize_t)sizeof *records;) {
        for (size_t i = 0; i < (size_t)got / sizeof *records; i++, table->loaded += sizeof *records)
            insert(table, records[i]);
    }
}

void provenance_free(struct provenance *provenance)
{
    for (size_t i = 0; i < PROVENANCE_TABLES; i++)
        free(provenance->tables[i].slots);
}

bool provenance_has(struct provenance *provenance, struct provenance_file file)
{
    struct record record;
    if (!make_record(provenance, file, &record))
        return false;
    uint64_t shard = shard_of(record.key);
    int fd = open(shard_path(provenance->home, shard).path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    pthread_mutex_lock(&provenance->lock);
    struct provenance_table *table = &provenance->tables[shard % PROVENANCE_TABLES];
    load(table, shard, fd);
    const uint64_t *proofs = table->slots ? find_slot(table, record.key)->proofs : NULL;
    bool found =
        proofs && (proofs[0] == record.proof || (file.stable && proofs[1] == record.proof));
    pthread_mutex_unlock(&provenance->lock);
    close(fd);
    return found;
}

void provenance_add(const struct provenance *provenance, struct provenance_file file,
                    struct buffer *batch)
{
    struct record record;
    if (make_record(provenance, file, &record))
        buffer_add(batch, &record, sizeof record);
}

static void compact(const char *path, uint64_t shard, int fd)
{
    struct provenance_table table = {0};
    struct buffer kept = {0};
    load(&table, shard, fd);
    for (size_t i = 0; i < table.capacity; i++) {
        for (size_t age = 2; age--;) {
            if (table.slots[i].proofs[age])
                buffer_add(&kept, &(struct record){table.slots[i].key, table.slots[i].proofs[age]},
                           sizeof(struct record));
        }
    }
    bool full = kept.size >= SHARD_BYTES_MAX;
    if (full || kept.size < table.loaded / 4 * 3)
        file_replace(path, kept.data, full ? 0 : kept.size, 0600, &(struct error){0});
    buffer_free(&kept);
    free(table.slots);
}

static bool append(const struct home *home, const struct record *records, size_t count, bool sync)
{
    uint64_t shard = shard_of(records->key), size = count * sizeof *records;
    struct home_path path = shard_path(home, shard);
    int fd = open(path.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 && errno == ENOENT &&
        file_make_folders(home_file(home->state, "senders").path, 0700, &(struct error){0}))
        fd = open(path.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    /* A full disk may have left half a record. */
    uint64_t start = (uint64_t)lseek(fd, 0, SEEK_END) / sizeof *records * sizeof *records;
    bool ok =
        pwrite(fd, records, size, (off_t)start) == (ssize_t)size && (!sync || fd_sync_data(fd));
    uint64_t end = start + size;
    bool doubled = (start ^ end) > start;
    if (ok && doubled && end >= COMPACT_BYTES &&
        (end < COMPACT_BYTES_MAX || end >= SHARD_BYTES_MAX))
        compact(path.path, shard, fd);
    close(fd);
    return ok;
}

void provenance_store(const struct provenance *provenance, struct buffer *batch, bool sync)
{
    static struct log_limit failures;
    const struct record *records = (const void *)batch->data;
    size_t count = batch->size / sizeof *records;
    for (size_t first = 0, end = 1; first < count; end++) {
        if (end < count && shard_of(records[end].key) == shard_of(records[first].key))
            continue;
        pthread_mutex_lock(&writing);
        bool ok = append(provenance->home, records + first, end - first, sync);
        pthread_mutex_unlock(&writing);
        if (!ok && log_allow(&failures))
            log_warn("cannot note who sent a file, in %s/senders", provenance->home->state);
        first = end;
    }
    batch->size = 0;
}
