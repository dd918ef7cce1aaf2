#include "services/transfer/server/web_put.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/ipc/handoff.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/incoming.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/trash_store.h"

#define WRITE_BEHIND_BYTES ((uint64_t)32 << 20)

static bool open_area(struct web_exchange *self)
{
    const char *path = self->request->handoff->path;
    const char *slash = strchr(path, '/');
    if (!slash || slash[1] == '/' || !*path_leaf(path))
        return error_fail(self->error, CAUSE_BAD_NAME,
                          "the URL must name a file, as in /v1/files/" SHARE_INBOX "/NAME");
    return share_open(&self->query, SHARE_WRITE_NAMED, path, &self->area, self->error);
}

static bool check_room(const struct web_exchange *self)
{
    struct stat status;
    struct statvfs volume;
    uint64_t size = self->request->handoff->size;
    if (fstatat(self->folder.fd, path_leaf(self->area.rest), &status, AT_SYMLINK_NOFOLLOW) == 0)
        error_format(self->error, FAULT_FAILED, EEXIST,
                     "a PUT never replaces; `fourwire send --overwrite` does");
    else if (!trash_has_room(self->folder.fd, size) && fstatvfs(self->folder.fd, &volume) == 0)
        error_format(self->error, FAULT_FAILED, ENOSPC, "it needs %s and %s is free",
                     text_bytes(size).text,
                     text_bytes((uint64_t)volume.f_bavail * volume.f_frsize).text);
    else
        return true;
    return false;
}

static bool write_body(const struct web_exchange *self, int file, uint64_t *size)
{
    const struct web_request *request = self->request;
    for (uint64_t behind = 0; web_exchange_goes_on(self);) {
        ssize_t got = recv(request->fd, self->block, WEB_BLOCK_SIZE, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return got == 0 || error_system(self->error, "cannot read the body");
        if (got < 0) {
            if (!web_exchange_wait(self, request->fd, POLLIN))
                return false;
            continue;
        }
        if (!incoming_write(file, (struct blob){self->block, (size_t)got}, *size, false,
                            request->handoff->size, self->error))
            return false;
        *size += (size_t)got;
        *request->moved += (size_t)got;
        if (*size - behind >= WRITE_BEHIND_BYTES) {
            disk_write_behind(file);
            behind = *size;
        }
    }
    return false;
}

/* The end of the body's socket proves nothing: a gateway that dies ends it too. */
static bool check_whole(const struct web_exchange *self, uint64_t size)
{
    const struct web_request *request = self->request;
    struct msg_web_end end;
    int fd = -1;
    if (!web_exchange_wait(self, request->connection, POLLIN))
        return false;
    bool told = handoff_receive(request->connection, schema_web_end(), &end, &fd, self->query.arena,
                                self->error);
    if (fd >= 0)
        close(fd);
    if (told && end.size == size && (!request->handoff->size || request->handoff->size == size))
        return true;
    error_format(self->error, FAULT_FAILED, ECONNABORTED,
                 "the body was cut after %s, so nothing was kept", text_bytes(size).text);
    return false;
}

/* HTTP carries no mode: whoever may read the folder may read the file, unless the umask forbids. */
static bool settle(const struct web_exchange *self, int file)
{
    struct stat folder;
    if (fstat(self->folder.fd, &folder) == 0)
        fchmod(file, 0600 | (folder.st_mode & 0044 & ~self->request->ctx->umask));
    return incoming_sync(file, self->error);
}

static bool receive(struct web_exchange *self, struct incoming *incoming, uint64_t *size)
{
    int file = check_room(self) ? incoming_create(incoming, &self->folder, self->error) : -1;
    if (file < 0) {
        /* What lies under the temporary name is an interrupted job's. */
        incoming_keep(incoming);
        return false;
    }
    bool ok = web_exchange_answer(self, &(struct msg_web_answer){.status = 100}) &&
              write_body(self, file, size) && check_whole(self, *size) && settle(self, file);
    if (close(file) < 0 && ok)
        ok = error_system(self->error, "cannot write it");
    if (!ok) {
        incoming_discard(incoming, &self->folder, self->area.rest);
        return false;
    }
    return incoming_publish(incoming, &self->folder, self->area.rest, false, self->error) &&
           incoming_sync(self->folder.fd, self->error);
}

static bool receive_marked(struct web_exchange *self, struct incoming *incoming, uint64_t *size)
{
    const struct context *ctx = self->request->ctx;
    char *folder = realpath(
        arena_format(self->query.arena, "%s/%s", self->area.path, self->folder.path), NULL);
    if (folder)
        journal_begin_job(ctx, folder, self, self->request->handoff->peer);
    bool ok = receive(self, incoming, size);
    if (folder)
        journal_end_job(ctx, folder, self);
    free(folder);
    return ok;
}

bool web_put(struct web_exchange *self)
{
    if (!open_area(self))
        return web_exchange_fail(self, 0);
    if (!path_check(self->area.rest, self->error))
        return web_exchange_fail(self, 400);
    folder_init(&self->folder, self->area.root);
    self->folder.make_mode = 0777;
    self->folder.sync_made = true;
    self->folder.check_names = self->folder.keeps_modes = true;
    self->folder.access = &self->area.access;
    struct claimant claimant = {0};
    struct incoming incoming;
    uint64_t size = 0;
    if (incoming_claim(&incoming, &self->folder, self->area.rest, &claimant, self->error) &&
        receive_marked(self, &incoming, &size))
        return web_exchange_answer(self, &(struct msg_web_answer){.status = 201, .size = size});
    folder_remove_made(&self->folder, self->area.rest, self->folder.made);
    error_prepend(self->error, "%s", self->request->handoff->path);
    return web_exchange_fail(self, 0);
}
