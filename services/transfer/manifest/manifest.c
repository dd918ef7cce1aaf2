#include "services/transfer/manifest/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/disk/fingerprint.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/sender/source.h"

struct manifest {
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

static void hash_begin(struct manifest *manifest)
{
    if (manifest->sha256)
        EVP_DigestInit_ex(manifest->sha256, EVP_sha256(), NULL);
    else
        XXH3_128bits_reset(manifest->xxh128);
}

void manifest_feed_pipe(struct manifest *manifest, const void *bytes, size_t size)
{
    if (manifest && manifest->sha256)
        EVP_DigestUpdate(manifest->sha256, bytes, size);
    else if (manifest)
        XXH3_128bits_update(manifest->xxh128, bytes, size);
}

static void hash_end(struct manifest *manifest, char hex[65])
{
    uint8_t sum[32];
    if (manifest->sha256)
        EVP_DigestFinal_ex(manifest->sha256, sum, NULL);
    else
        XXH128_canonicalFromHash((XXH128_canonical_t *)sum, XXH3_128bits_digest(manifest->xxh128));
    text_hex(hex, sum, manifest->sha256 ? 32 : 16);
}

/* Both tools mark a line with escapes by a backslash at its start. xxhsum does so from 0.8.2, so it
 * is given escapes only where there is no other way. */
static void write_line(struct manifest *manifest, const char *path)
{
    char hex[65];
    hash_end(manifest, hex);
    bool escaped = strpbrk(path, manifest->sha256 ? "\n\r\\" : "\n\r") != NULL;
    fprintf(manifest->out, "%s%s  ", escaped ? "\\" : "", hex);
    for (; *path; path++) {
        if (escaped && strchr("\n\r\\", *path))
            fputs(*path == '\n' ? "\\n" : *path == '\r' ? "\\r" : "\\\\", manifest->out);
        else
            fputc(*path, manifest->out);
    }
    fputc('\n', manifest->out);
}

struct manifest *manifest_open(struct job *job, struct error *error)
{
    struct manifest *manifest = memory_zeroed(sizeof *manifest);
    struct home_path spool = home_file(job->ctx->home->state, "receipt.XXXXXX");
    manifest->job = job;
    manifest->sha256 = job->request.receipt_sha256 ? EVP_MD_CTX_new() : NULL;
    manifest->xxh128 = XXH3_createState();
    pthread_mutex_init(&manifest->lock, NULL);
    hash_begin(manifest);
    int fd = mkostemp(spool.path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(spool.path);
        manifest->spool = fdopen(fd, "w+");
    }
    manifest->out = manifest->spool ? fopen(job->request.receipt, "we") : NULL;
    if (manifest->out)
        return manifest;
    error_system(error, "cannot write the receipt %s", job->request.receipt);
    manifest_free(manifest);
    return NULL;
}

void manifest_free(struct manifest *manifest)
{
    if (!manifest)
        return;
    if (manifest->out)
        fclose(manifest->out);
    if (manifest->spool)
        fclose(manifest->spool);
    EVP_MD_CTX_free(manifest->sha256);
    XXH3_freeState(manifest->xxh128);
    free(manifest);
}

void manifest_add(struct manifest *manifest, const struct origin *origin, const char *path,
                  struct digest source)
{
    if (!manifest)
        return;
    struct spooled record = {origin, source, strlen(path)};
    pthread_mutex_lock(&manifest->lock);
    fwrite(&record, sizeof record, 1, manifest->spool);
    fwrite(path, 1, record.length, manifest->spool);
    pthread_mutex_unlock(&manifest->lock);
}

void manifest_reset(struct manifest *manifest)
{
    if (manifest && fseek(manifest->spool, 0, SEEK_SET) == 0)
        (void)!ftruncate(fileno(manifest->spool), 0);
}

static bool hash_file(struct manifest *manifest, int fd, uint8_t *block, struct error *error)
{
    ssize_t got;
    hash_begin(manifest);
    while ((got = read(fd, block, LIMIT_CHUNK)) > 0) {
        if (job_is_stopped(manifest->job, error))
            return false;
        manifest_feed_pipe(manifest, block, (size_t)got);
    }
    return got == 0 || error_system(error, "cannot read it");
}

static bool list_file(struct manifest *manifest, struct source *source,
                      const struct spooled *record, const char *path, uint8_t *block)
{
    struct origin fetched = {
        .base = manifest->job->request.local.items[0], .inner = "", .name = ""};
    struct stat status;
    int fd = source_open_path(source, record->origin ? record->origin : &fetched, path, &status);
    /* What a `get` spools includes symbolic links, which a manifest leaves out. */
    if (fd < 0)
        return !record->origin && source->error.number == ELOOP;
    bool ok = hash_file(manifest, fd, block, &source->error);
    if (ok && record->origin &&
        (fstat(fd, &status) < 0 || !digest_equal(fingerprint_of(&status), record->source)))
        ok = error_set(&source->error, FAULT_FAILED, "it has changed since it was sent");
    close(fd);
    if (ok)
        write_line(manifest, path);
    return ok;
}

static bool list_files(struct manifest *manifest, struct error *error)
{
    struct source source;
    struct spooled record;
    char path[LIMIT_PATH + 1];
    uint8_t *block = memory_resize(NULL, LIMIT_CHUNK, 1);
    bool ok = (fflush(manifest->spool) == 0 && !ferror(manifest->spool) &&
               fseek(manifest->spool, 0, SEEK_SET) == 0) ||
              error_system(error, "cannot keep the list of files for the receipt");
    source_init(&source);
    for (bool more = ok; more && fread(&record, sizeof record, 1, manifest->spool) == 1 &&
                         record.length <= LIMIT_PATH &&
                         fread(path, 1, record.length, manifest->spool) == record.length;) {
        path[record.length] = '\0';
        if (!list_file(manifest, &source, &record, path, block))
            ok = error_set(error, FAULT_FAILED, "the receipt leaves out %.300s: %s", path,
                           source.error.text);
        more = !job_is_stopped(manifest->job, error);
        ok = ok && more;
    }
    source_free(&source);
    free(block);
    return ok;
}

bool manifest_write(struct manifest *manifest, struct error *error)
{
    if (!manifest)
        return true;
    const struct msg_job_request *request = &manifest->job->request;
    bool ok = request->pipe || list_files(manifest, error);
    if (request->pipe && !manifest->job->tally.failed)
        write_line(manifest, *request->name ? request->name : path_leaf(request->remote));
    if (fflush(manifest->out) != 0 || ferror(manifest->out) ||
        (fsync(fileno(manifest->out)) < 0 && errno != EINVAL))
        return error_system(error, "cannot write the receipt %s", request->receipt);
    return ok;
}
