#include "services/transfer/server/web_get.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "services/transfer/disk/fingerprint.h"
#include "services/transfer/server/http_range.h"

static bool check_unchanged(const struct web_exchange *self, int file, const struct stat *before)
{
    struct stat now;
    if (fstat(file, &now) < 0)
        return error_system(self->error, "cannot read it");
    return digest_equal(fingerprint_of(before), fingerprint_of(&now)) ||
           error_set(self->error, FAULT_FAILED, "it changed while it was being read");
}

static bool send_block(const struct web_exchange *self, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent =
            send(self->request->fd, self->block + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent > 0)
            done += (size_t)sent;
        else if (errno != EAGAIN)
            return error_set(self->error, FAULT_FAILED, "the caller left before the end");
        else if (!web_exchange_wait(self, self->request->fd, POLLOUT))
            return false;
    }
    *self->request->moved += size;
    return true;
}

/* Each block is checked after it is read and before it is sent. So a file that changes gives a body
 * that is short, which every client notices, and never one that is torn. */
static bool send_body(const struct web_exchange *self, int file, const struct stat *status,
                      struct http_range range)
{
    while (range.length) {
        size_t size = range.length < WEB_BLOCK_SIZE ? (size_t)range.length : WEB_BLOCK_SIZE;
        ssize_t got = pread(file, self->block, size, (off_t)range.offset);
        if (got < 0)
            return error_system(self->error, "cannot read it");
        if (!check_unchanged(self, file, status) || !web_exchange_goes_on(self))
            return false;
        if (!got)
            return error_set(self->error, FAULT_FAILED, "it is shorter than its size says");
        if (!send_block(self, (size_t)got))
            return false;
        range.offset += (size_t)got;
        range.length -= (size_t)got;
    }
    return true;
}

static bool serve(const struct web_exchange *self, int file, const struct stat *status)
{
    const struct msg_handoff *handoff = self->request->handoff;
    const char *etag =
        arena_format(self->query.arena, "\"%s\"", digest_format(fingerprint_of(status)).text);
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
        return web_exchange_answer(self, &answer) &&
               error_set(self->error, FAULT_FAILED, "%s", answer.error);
    }
    return web_exchange_answer(self, &answer) &&
           (handoff->head || send_body(self, file, status, range));
}

bool web_get(struct web_exchange *self)
{
    const char *path = self->request->handoff->path;
    if (!share_open(&self->query, SHARE_READ, path, &self->area, self->error))
        return web_exchange_fail(self, 0);
    if (!*self->area.rest)
        return error_set(self->error, FAULT_FAILED, "'%s' is a folder; `fourwire ls` lists it",
                         path) ||
               web_exchange_fail(self, 404);
    folder_init(&self->folder, self->area.root);
    self->folder.access = &self->area.access;
    struct stat status;
    int file = folder_open_file(&self->folder, self->area.rest, &status, self->error);
    if (file < 0) {
        /* Links, folders and special files are not there for a GET. */
        return web_exchange_fail(self, self->error->cause == CAUSE_WRONG_TYPE ? 404 : 0);
    }
    bool ok = serve(self, file, &status) || error_wrap(self->error, "%s", path);
    close(file);
    return ok;
}
