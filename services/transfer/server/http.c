#include "services/transfer/server/http.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/ipc/handoff.h"
#include "lib/os/disk.h"
#include "lib/os/socket.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/incoming.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/provenance.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/disk/source.h"
#include "services/transfer/disk/trash_store.h"
#include "services/transfer/server/http_range.h"
#include "services/transfer/server/inbound.h"

#define BLOCK_SIZE ((size_t)256 * 1024)
#define WRITE_BEHIND_BYTES ((uint64_t)32 << 20)
#define STOP_CHECK_MS 100
/* The gateway drops an idle client well before this. */
#define GATEWAY_SILENT_MS 180000

/* One request. The body is on inbound->fd; answers go to the gateway on inbound->connection. */
struct request {
    struct inbound *inbound;
    const struct msg_handoff *handoff;
    struct job *job;
    _Atomic uint64_t *moved; /* file bytes, for `fourwire jobs` */
    struct share share;
    struct folder folder;
    uint8_t *block; /* BLOCK_SIZE bytes */
    struct error *error;
};

static bool send_answer(const struct request *self, const struct msg_web_answer *answer)
{
    return handoff_send(self->inbound->connection, schema_web_answer(), answer, -1, self->error);
}

static unsigned status_for(const struct error *error)
{
    static const unsigned statuses[CAUSES] = {
        [CAUSE_BAD_NAME] = 400,  [CAUSE_PERMISSION] = 403, [CAUSE_READ_ONLY] = 403,
        [CAUSE_UNTRUSTED] = 403, [CAUSE_NOT_FOUND] = 404,  [CAUSE_NO_SHARE] = 404,
        [CAUSE_EXISTS] = 409,    [CAUSE_LOCKED] = 409,     [CAUSE_IN_USE] = 409,
        [CAUSE_CHANGED] = 409,   [CAUSE_WRONG_TYPE] = 409, [CAUSE_NAME_COLLISION] = 409,
        [CAUSE_NO_VOLUME] = 503, [CAUSE_CANCELLED] = 503,  [CAUSE_TIMED_OUT] = 503,
        [CAUSE_NO_SPACE] = 507};
    if (error->number == EFBIG ||
        error->number == EINVAL) /* too large, or a bad name, for the volume */
        return error->number == EFBIG ? 413 : 400;
    return statuses[error->cause] ? statuses[error->cause] : 500;
}

/* Answers with the error, and returns false. With status 0, the error's cause chooses one. */
static bool fail(const struct request *self, unsigned status)
{
    struct msg_web_answer answer = {.status = status ? status : status_for(self->error),
                                    .error = self->error->text};
    struct error unheard;
    handoff_send(self->inbound->connection, schema_web_answer(), &answer, -1, &unheard);
    return false;
}

static bool check_not_stopped(const struct request *self)
{
    return !self->job->stopped ||
           error_fail(self->error, CAUSE_CANCELLED, "stopped at the serving node");
}

static bool wait_ready(const struct request *self, int fd, short events)
{
    for (int64_t deadline = clock_ms() + GATEWAY_SILENT_MS; clock_ms() < deadline;) {
        if (!check_not_stopped(self))
            return false;
        if (poll(&(struct pollfd){fd, events, 0}, 1, STOP_CHECK_MS) > 0)
            return true;
    }
    return error_fail(self->error, CAUSE_TIMED_OUT, "the body stopped moving");
}

static bool open_share(struct request *self, enum share_use use)
{
    struct share_query query = {self->job->ctx->home, self->job->config, self->handoff->peer,
                                &self->inbound->arena};
    if (!share_open(&query, use, self->handoff->path, &self->share, self->error))
        return false;
    folder_init(&self->folder, self->share.root);
    self->folder.access = &self->share.access;
    return true;
}

static bool check_unchanged(const struct request *self, int file, const struct stat *before)
{
    struct stat now;
    if (fstat(file, &now) < 0)
        return error_system(self->error, "cannot read it");
    return digest_equal(source_fingerprint(before), source_fingerprint(&now)) ||
           error_fail(self->error, CAUSE_CHANGED, "it changed while it was being read");
}

static bool send_block(const struct request *self, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = socket_send(self->inbound->fd, self->block + done, size - done, false);
        if (sent > 0)
            done += (size_t)sent;
        else if (errno != EAGAIN)
            return error_fail(self->error, CAUSE_CLOSED, "the caller left before the end");
        else if (!wait_ready(self, self->inbound->fd, POLLOUT))
            return false;
    }
    *self->moved += size;
    return true;
}

/* Reads the first block of `range`. Returns its size, or 0 after a failure. */
static size_t read_block(const struct request *self, int file, const struct stat *status,
                         struct http_range range)
{
    size_t size = range.length < BLOCK_SIZE ? (size_t)range.length : BLOCK_SIZE;
    ssize_t got = file_read_at(file, self->block, size, range.offset);
    if (got < 0)
        return error_system(self->error, "cannot read it");
    bool ok = check_unchanged(self, file, status) && check_not_stopped(self) &&
              ((size_t)got == size ||
               error_fail(self->error, CAUSE_CHANGED, "it is shorter than its size says"));
    return ok ? size : 0;
}

/* A write through a mapping leaves the file's times alone, so only a second reading shows it. */
static bool read_again(const struct request *self, int file, const struct stat *status,
                       struct http_range range, struct digest first)
{
    struct digest sum = {0};
    for (size_t size; range.length; range.offset += size, range.length -= size) {
        if (!(size = read_block(self, file, status, range)))
            return false;
        digest_add_chunk(&sum, range.offset, size, digest_of(self->block, size));
    }
    return digest_equal(sum, first) ||
           error_fail(self->error, CAUSE_CHANGED, "it changed while it was being read");
}

/* Each block is checked after it is read and before it is sent. So a file that changes gives a body
 * that is short, which every client notices, and never one that is torn. */
static bool send_body(const struct request *self, int file, const struct stat *status,
                      struct http_range whole)
{
    bool has_writer = disk_writers(file, disk_traits(file), stat_changed(status)) != DISK_NO_WRITER;
    struct digest sum = {0};
    for (struct http_range rest = whole; rest.length;) {
        size_t size = read_block(self, file, status, rest);
        if (size && has_writer)
            digest_add_chunk(&sum, rest.offset, size, digest_of(self->block, size));
        /* The second reading ends with this last block in the buffer again. */
        if (!size ||
            (has_writer && size == rest.length && !read_again(self, file, status, whole, sum)) ||
            !send_block(self, size))
            return false;
        rest.offset += size;
        rest.length -= size;
    }
    return true;
}

/* A file in /proc or /sys does not know its size, which must be sent first; so a copy is served. */
static bool snapshot_if_unsized(const struct request *self, int *file, struct stat *status)
{
    if (!source_size_is_wrong(*file, status, disk_traits(*file)))
        return true;
    int copy = source_snapshot(*file, self->job->ctx->home->state, &self->job->stopped,
                               &(uint64_t){0}, self->error);
    if (copy < 0)
        return false;
    close(*file);
    *file = copy;
    return fstat(copy, status) == 0 || error_system(self->error, "cannot read it");
}

static bool send_file(const struct request *self, int file, const struct stat *status)
{
    const struct msg_handoff *handoff = self->handoff;
    const char *etag = arena_format(&self->inbound->arena, "\"%s\"",
                                    digest_format(source_fingerprint(status)).text);
    bool ranged = !*handoff->if_range || strcmp(handoff->if_range, etag) == 0;
    struct http_range range =
        http_range_parse(ranged ? handoff->range : "", (uint64_t)status->st_size);
    struct msg_web_answer answer = {.status = range.kind == HTTP_RANGE_PART ? 206 : 200,
                                    .size = (uint64_t)status->st_size,
                                    .offset = range.offset,
                                    .length = range.length,
                                    .etag = etag};
    if (range.kind == HTTP_RANGE_OUTSIDE) {
        answer.status = 416;
        answer.error = "the range starts past the end of the file";
        return send_answer(self, &answer) &&
               error_set(self->error, FAULT_FAILED, "%s", answer.error);
    }
    return send_answer(self, &answer) && (handoff->head || send_body(self, file, status, range));
}

static bool serve_get(struct request *self)
{
    const char *path = self->handoff->path;
    if (!open_share(self, SHARE_READ))
        return fail(self, 0);
    if (!*self->share.rest)
        return error_fail(self->error, CAUSE_NOT_FOUND, "'%s' is a folder; `fourwire ls` lists it",
                          path) ||
               fail(self, 0);
    struct stat status;
    int file = folder_open_file(&self->folder, self->share.rest, &status, self->error);
    /* Links, folders and special files are not there for a GET. */
    if (file < 0)
        return fail(self, self->error->cause == CAUSE_WRONG_TYPE ? 404 : 0);
    bool ok = snapshot_if_unsized(self, &file, &status)
                  ? send_file(self, file, &status) || error_wrap(self->error, "%s", path)
                  : fail(self, 0);
    close(file);
    return ok;
}

static bool check_room(const struct request *self)
{
    struct stat status;
    struct statvfs volume;
    uint64_t size = self->handoff->size;
    if (fstatat(self->folder.fd, path_leaf(self->share.rest), &status, AT_SYMLINK_NOFOLLOW) == 0)
        return error_fail(self->error, CAUSE_EXISTS,
                          "it exists, and a PUT never replaces; `fourwire send --overwrite` "
                          "does, " OVERWRITE_WARNING);
    return trash_has_room(self->folder.fd, size) || fstatvfs(self->folder.fd, &volume) < 0 ||
           error_fail(self->error, CAUSE_NO_SPACE, "No space left: it needs %s and %s is free",
                      text_bytes(size).text,
                      text_bytes((uint64_t)volume.f_bavail * volume.f_frsize).text);
}

static bool write_body(const struct request *self, int file, uint64_t *size)
{
    for (uint64_t behind = 0; check_not_stopped(self);) {
        ssize_t got = recv(self->inbound->fd, self->block, BLOCK_SIZE, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return got == 0 || error_system(self->error, "cannot read the body");
        if (got < 0) {
            if (!wait_ready(self, self->inbound->fd, POLLIN))
                return false;
            continue;
        }
        if (!incoming_write(file, (struct blob){self->block, (size_t)got}, *size, false,
                            self->handoff->size, self->error))
            return false;
        *size += (size_t)got;
        *self->moved += (size_t)got;
        if (*size - behind >= WRITE_BEHIND_BYTES) {
            disk_write_behind(file);
            behind = *size;
        }
    }
    return false;
}

/* The end of the body's socket proves nothing: a gateway that dies ends it too. */
static bool check_whole(const struct request *self, uint64_t size)
{
    struct msg_web_end end;
    int fd = -1;
    if (!wait_ready(self, self->inbound->connection, POLLIN))
        return false;
    bool told = handoff_receive(self->inbound->connection, schema_web_end(), &end, &fd,
                                &self->inbound->arena, self->error);
    if (fd >= 0)
        close(fd);
    return (told && end.size == size && (!self->handoff->size || self->handoff->size == size)) ||
           error_fail(self->error, CAUSE_CLOSED, "the body was cut after %s, so nothing was kept",
                      text_bytes(size).text);
}

/* HTTP carries no mode: whoever may read the folder may read the file, unless the umask forbids. */
static bool set_mode_and_sync(const struct request *self, int file)
{
    struct stat folder;
    if (fstat(self->folder.fd, &folder) == 0)
        fchmod(file, 0600 | (folder.st_mode & 0044 & ~self->job->ctx->umask));
    return incoming_sync(file, self->error);
}

/* So that the peer's later `send` may compare with the file. */
static void note_sender(const struct request *self)
{
    struct provenance provenance = {.home = self->job->ctx->home,
                                    .root = self->share.path,
                                    .peer = self->job->tls_sha256,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    struct buffer record = {0};
    int folder = self->folder.fd;
    const char *path = self->share.rest;
    provenance_add(
        &provenance,
        (struct provenance_file){path, folder, path_leaf(path), disk_traits(folder).syncs_volume},
        &record);
    provenance_store(&provenance, &record, false);
    buffer_free(&record);
}

static bool receive(struct request *self, struct incoming *incoming, uint64_t *size)
{
    int file = check_room(self) ? incoming_create(incoming, &self->folder, self->error) : -1;
    if (file < 0) {
        /* What lies under the temporary name is an interrupted job's. */
        incoming_keep(incoming);
        return false;
    }
    if (!disk_traits(file).syncs_volume)
        trash_reserve(file, self->handoff->size);
    bool ok = send_answer(self, &(struct msg_web_answer){.status = 100}) &&
              write_body(self, file, size) && check_whole(self, *size) &&
              set_mode_and_sync(self, file);
    if (close(file) < 0 && ok)
        ok = error_system(self->error, "cannot write it");
    if (!ok) {
        incoming_discard(incoming, &self->folder, self->share.rest);
        return false;
    }
    if (!incoming_publish(incoming, &self->folder, self->share.rest, false, self->error))
        return false;
    if (self->share.is_inbox)
        note_sender(self);
    return incoming_sync(self->folder.fd, self->error);
}

static bool receive_journaled(struct request *self, struct incoming *incoming, uint64_t *size)
{
    const struct context *ctx = self->job->ctx;
    char *folder = realpath(
        arena_format(&self->inbound->arena, "%s/%s", self->share.path, self->folder.path), NULL);
    if (folder)
        journal_begin_job(ctx, folder, self, self->handoff->peer);
    bool ok = receive(self, incoming, size);
    if (folder)
        journal_end_job(ctx, folder, self);
    free(folder);
    return ok;
}

static bool serve_put(struct request *self)
{
    const char *path = self->handoff->path, *slash = strchr(path, '/');
    if (!slash || slash[1] == '/' || !*path_leaf(path))
        return error_fail(self->error, CAUSE_BAD_NAME,
                          "the URL must name a file, as in /v1/files/" SHARE_INBOX "/NAME") ||
               fail(self, 0);
    if (!open_share(self, SHARE_WRITE_NAMED) || !path_check(self->share.rest, self->error))
        return fail(self, 0);
    self->folder.make_mode = 0777;
    self->folder.sync_made = true;
    self->folder.check_names = self->folder.keeps_modes = true;
    struct lock_owner owner = {0};
    struct incoming incoming;
    uint64_t size = 0;
    if (incoming_lock(&incoming, &self->folder, self->share.rest, &owner, self->error) &&
        receive_journaled(self, &incoming, &size))
        return send_answer(self, &(struct msg_web_answer){.status = 201, .size = size});
    folder_remove_made(&self->folder, self->share.rest, self->folder.made);
    error_prepend(self->error, "%s", path);
    return fail(self, 0);
}

static bool answer_request(struct request *self)
{
    bool putting = self->job->action == ACTION_PUT;
    if (self->inbound->fd >= 0 && (putting ? self->handoff->may_write : self->handoff->may_read))
        return putting ? serve_put(self) : serve_get(self);
    return error_set(self->error, FAULT_UNTRUSTED, "the ticket does not allow this") ||
           fail(self, 0);
}

static void run_job(struct inbound *inbound, struct job *job)
{
    struct error error;
    struct link_stats *stats = inbound_link_stats(inbound, job);
    struct request self = {.inbound = inbound,
                           .handoff = &inbound->handoff,
                           .job = job,
                           .moved = job->action == ACTION_PUT ? &stats->received : &stats->sent,
                           .share.root = -1,
                           .block = memory_resize(NULL, 1, BLOCK_SIZE),
                           .error = &error};
    folder_init(&self.folder, -1);
    job_set_waiting(job, NULL);
    link_stats_enter(stats);
    bool ok = answer_request(&self);
    stats->streams--;
    folder_free(&self.folder);
    if (self.share.root >= 0)
        close(self.share.root);
    free(self.block);
    job_set_tally(job, &(struct msg_tally){.counted = true,
                                           .files = 1,
                                           .bytes = *self.moved,
                                           .files_done = 1,
                                           .bytes_done = *self.moved,
                                           .failed = !ok});
    job_end(job, ok ? NULL : &error);
}

void http_serve(void *argument)
{
    struct inbound *inbound = argument;
    const struct msg_handoff *handoff = &inbound->handoff;
    struct msg_job_request request = {.id = inbound_job_id(inbound, handoff->job),
                                      .action = handoff->kind,
                                      .peer = handoff->peer,
                                      .remote = handoff->path};
    struct error error;
    log_job(request.id);
    struct job *job = inbound_new_job(inbound, &request, &error);
    if (job && job_table_add(inbound->table, job, &error))
        run_job(inbound, job);
    else
        log_warn("refused a request from %s: %s", handoff->peer, error.text);
    if (job)
        job_release(job);
    inbound_free(inbound);
}
