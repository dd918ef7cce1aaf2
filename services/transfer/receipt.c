#include "services/transfer/receipt.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/memory.h"
#include "lib/text.h"
#include "services/transfer/disk/fingerprint.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/sender/source.h"

struct receipt {
    struct job *job;
    FILE *out, *spool;
    EVP_MD_CTX *sha256; /* or NULL, for the other */
    XXH3_state_t *xxh128;
    pthread_mutex_t lock;
};

/* In the spool, which only this process reads, followed by the path. */
struct spooled {
    const struct origin *origin;
    struct digest source;
    size_t length;
};

static void hash_begin(struct receipt *receipt)
{
    if (receipt->sha256)
        EVP_DigestInit_ex(receipt->sha256, EVP_sha256(), NULL);
    else
        XXH3_128bits_reset(receipt->xxh128);
}

void receipt_feed_pipe(struct receipt *receipt, const void *bytes, size_t size)
{
    if (receipt && receipt->sha256)
        EVP_DigestUpdate(receipt->sha256, bytes, size);
    else if (receipt)
        XXH3_128bits_update(receipt->xxh128, bytes, size);
}

static void hash_end(struct receipt *receipt, char hex[65])
{
    uint8_t sum[32];
    if (receipt->sha256)
        EVP_DigestFinal_ex(receipt->sha256, sum, NULL);
    else
        XXH128_canonicalFromHash((XXH128_canonical_t *)sum, XXH3_128bits_digest(receipt->xxh128));
    text_hex(hex, sum, receipt->sha256 ? 32 : 16);
}

/* Both tools mark a line with escapes by a backslash at its start. xxhsum does so from 0.8.2, so it
 * is given escapes only where there is no other way. */
static void write_line(struct receipt *receipt, const char *path)
{
    char hex[65];
    hash_end(receipt, hex);
    bool escaped = strpbrk(path, receipt->sha256 ? "\n\r\\" : "\n\r") != NULL;
    fprintf(receipt->out, "%s%s  ", escaped ? "\\" : "", hex);
    for (; *path; path++) {
        if (escaped && strchr("\n\r\\", *path))
            fputs(*path == '\n' ? "\\n" : *path == '\r' ? "\\r" : "\\\\", receipt->out);
        else
            fputc(*path, receipt->out);
    }
    fputc('\n', receipt->out);
}

struct receipt *receipt_open(struct job *job, struct error *error)
{
    struct receipt *receipt = memory_zeroed(sizeof *receipt);
    struct home_path spool = home_file(job->site->home->state, "receipt.XXXXXX");
    receipt->job = job;
    receipt->sha256 = job->request.receipt_sha256 ? EVP_MD_CTX_new() : NULL;
    receipt->xxh128 = XXH3_createState();
    pthread_mutex_init(&receipt->lock, NULL);
    hash_begin(receipt);
    int fd = mkostemp(spool.path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(spool.path);
        receipt->spool = fdopen(fd, "w+");
    }
    receipt->out = receipt->spool ? fopen(job->request.receipt, "we") : NULL;
    if (receipt->out)
        return receipt;
    error_system(error, "cannot write the receipt %s", job->request.receipt);
    receipt_free(receipt);
    return NULL;
}

void receipt_free(struct receipt *receipt)
{
    if (!receipt)
        return;
    if (receipt->out)
        fclose(receipt->out);
    if (receipt->spool)
        fclose(receipt->spool);
    EVP_MD_CTX_free(receipt->sha256);
    XXH3_freeState(receipt->xxh128);
    free(receipt);
}

void receipt_add(struct receipt *receipt, const struct origin *origin, const char *path,
                 struct digest source)
{
    if (!receipt)
        return;
    struct spooled record = {origin, source, strlen(path)};
    pthread_mutex_lock(&receipt->lock);
    fwrite(&record, sizeof record, 1, receipt->spool);
    fwrite(path, 1, record.length, receipt->spool);
    pthread_mutex_unlock(&receipt->lock);
}

void receipt_reset(struct receipt *receipt)
{
    if (receipt && fseek(receipt->spool, 0, SEEK_SET) == 0)
        (void)!ftruncate(fileno(receipt->spool), 0);
}

static bool hash_file(struct receipt *receipt, int fd, uint8_t *block, struct error *error)
{
    ssize_t got;
    hash_begin(receipt);
    while ((got = read(fd, block, LIMIT_CHUNK)) > 0) {
        if (job_is_stopped(receipt->job, error))
            return false;
        receipt_feed_pipe(receipt, block, (size_t)got);
    }
    return got == 0 || error_system(error, "cannot read it");
}

static bool list_file(struct receipt *receipt, struct source *source, const struct spooled *record,
                      const char *path, uint8_t *block)
{
    struct origin fetched = {receipt->job->request.local.items[0], "", "", NULL};
    struct stat status;
    int fd = source_open_path(source, record->origin ? record->origin : &fetched, path, &status);
    /* What a `get` spools includes symbolic links, which a manifest leaves out. */
    if (fd < 0)
        return !record->origin && source->error.number == ELOOP;
    bool ok = hash_file(receipt, fd, block, &source->error);
    if (ok && record->origin &&
        (fstat(fd, &status) < 0 || !digest_equal(fingerprint_of(&status), record->source)))
        ok = error_set(&source->error, FAULT_FAILED, "it has changed since it was sent");
    close(fd);
    if (ok)
        write_line(receipt, path);
    return ok;
}

static bool list_files(struct receipt *receipt, struct error *error)
{
    struct source source;
    struct spooled record;
    char path[LIMIT_PATH + 1];
    uint8_t *block = memory_resize(NULL, LIMIT_CHUNK, 1);
    bool ok = (fflush(receipt->spool) == 0 && !ferror(receipt->spool) &&
               fseek(receipt->spool, 0, SEEK_SET) == 0) ||
              error_system(error, "cannot keep the list of files for the receipt");
    source_init(&source);
    for (bool more = ok; more && fread(&record, sizeof record, 1, receipt->spool) == 1 &&
                         record.length <= LIMIT_PATH &&
                         fread(path, 1, record.length, receipt->spool) == record.length;) {
        path[record.length] = '\0';
        if (!list_file(receipt, &source, &record, path, block))
            ok = error_set(error, FAULT_FAILED, "the receipt leaves out %.300s: %s", path,
                           source.error.text);
        more = !job_is_stopped(receipt->job, error);
        ok = ok && more;
    }
    source_free(&source);
    free(block);
    return ok;
}

bool receipt_write(struct receipt *receipt, struct error *error)
{
    if (!receipt)
        return true;
    const struct msg_job_request *request = &receipt->job->request;
    bool ok = request->pipe || list_files(receipt, error);
    if (request->pipe && !receipt->job->tally.failed)
        write_line(receipt, *request->name ? request->name : path_leaf(request->remote));
    if (fflush(receipt->out) != 0 || ferror(receipt->out) ||
        (fsync(fileno(receipt->out)) < 0 && errno != EINVAL))
        return error_system(error, "cannot write the receipt %s", request->receipt);
    return ok;
}
