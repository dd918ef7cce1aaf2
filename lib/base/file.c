#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define READ_STEP 16384

static file_broker_fn *ask_broker;

void file_set_broker(file_broker_fn *ask)
{
    ask_broker = ask;
}

static bool should_ask_broker(void)
{
    return ask_broker && errno == EACCES;
}

/* For a path that was not found: fails if it, or a folder above it, is a link that leads nowhere.
 */
static bool check_links(const char *path, struct error *error)
{
    char *name = memory_text(path), *slash, target[PATH_MAX] = "";
    struct stat status;
    while (lstat(name, &status) < 0 && errno == ENOENT && (slash = strrchr(name, '/')))
        *slash = '\0';
    bool dangles =
        readlink(name, target, sizeof target - 1) > 0 && stat(name, &status) < 0 && errno == ENOENT;
    if (dangles)
        error_fail(error, CAUSE_WRONG_TYPE, "%s is a link to %s, which does not exist", name,
                   target);
    free(name);
    return !dangles;
}

int file_open(const char *path, enum file_action action, struct error *error)
{
    int fd = action == FILE_LOCK ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                                 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && should_ask_broker()) {
        ask_broker(&(struct file_request){.action = action, .path = path}, &fd, error);
    } else if (fd < 0) {
        error_system(error, "cannot %s %s", action == FILE_LOCK ? "open" : "read", path);
        if (error->cause == CAUSE_NOT_FOUND)
            check_links(path, error);
    }
    return fd;
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    int fd = file_open(path, FILE_READ, error);
    if (fd < 0)
        return false;
    size_t start = out->size;
    ssize_t got;
    while ((got = read(fd, buffer_room(out, READ_STEP), READ_STEP)) > 0) {
        out->size += (size_t)got;
        if (out->size - start > limit)
            break;
    }
    bool ok = got == 0;
    if (got < 0)
        error_system(error, "cannot read %s", path);
    else if (got > 0)
        error_fail(error, CAUSE_LIMIT, "%s is larger than the limit of %zu bytes", path, limit);
    close(fd);
    *buffer_room(out, 1) = '\0';
    return ok;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (const char *next = bytes; size;) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return true;
}

/* Darwin's fsync leaves the data in the drive's cache. It is all that some network mounts have. */
bool file_sync(int fd)
{
#ifdef __APPLE__
    if (fcntl(fd, F_FULLFSYNC) == 0)
        return true;
    if (errno != ENOTSUP && errno != EOPNOTSUPP && errno != ENOTTY && errno != EINVAL)
        return false;
#endif
    return fsync(fd) == 0;
}

static bool sync_folder_of(const char *path, struct error *error)
{
    char *copy = memory_text(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (fd >= 0 && file_sync(fd)) || error_system(error, "cannot sync %s", path);
    if (fd >= 0)
        close(fd);
    free(copy);
    return ok;
}

bool file_replace(const char *path, const void *bytes, size_t size, mode_t mode,
                  struct error *error)
{
    /* Without Landlock a confined service could make the temporary file, but still not set its
     * mode. */
    if (ask_broker)
        return ask_broker(&(struct file_request){FILE_REPLACE, path, bytes, size, mode}, &(int){0},
                          error);
    char real[PATH_MAX];
    if (realpath(path, real))
        path = real;
    else if (errno != ENOENT)
        return error_system(error, "cannot write %s", path);
    else if (!check_links(path, error))
        return false;
    char *temporary = memory_format("%s.XXXXXX", path);
    int fd = mkstemp(temporary);
    bool ok = (fd >= 0 && fchmod(fd, mode) == 0 && file_write_all(fd, bytes, size) &&
               file_sync(fd) && rename(temporary, path) == 0) ||
              error_system(error, "cannot write %s", path);
    if (fd >= 0) {
        close(fd);
        if (!ok)
            unlink(temporary);
    }
    free(temporary);
    return ok && sync_folder_of(path, error);
}

bool file_remove(const char *path, struct error *error)
{
    /* A confined service may unlink in the run folder, but not sync it. */
    if (ask_broker)
        return ask_broker(&(struct file_request){.action = FILE_REMOVE, .path = path}, &(int){0},
                          error);
    if (unlink(path) == 0)
        return sync_folder_of(path, error);
    return errno == ENOENT || error_system(error, "cannot remove %s", path);
}

/* A parent that may not be read cannot be synced, nor can a folder on some network mounts. */
static bool make_folder(const char *path, mode_t mode, struct error *error)
{
    /* A confined process may be refused even a look at a folder that its broker can use. */
    if (mkdir(path, mode) < 0)
        return errno == EEXIST
                   ? check_links(path, error)
                   : should_ask_broker() || error_system(error, "cannot make the folder %s", path);
    struct error cause;
    if (sync_folder_of(path, &cause) || cause.cause == CAUSE_PERMISSION || cause.number == EINVAL)
        return true;
    *error = cause;
    return false;
}

bool file_make_folders(const char *path, mode_t mode, struct error *error)
{
    char *copy = memory_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(copy + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ok = access(copy, F_OK) == 0 || make_folder(copy, mode, error);
        *slash = '/';
    }
    free(copy);
    return ok;
}

ssize_t file_read_at(int fd, void *out, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got < 0)
            return -1;
        if (!got)
            break;
        done += (size_t)got;
    }
    return (ssize_t)done;
}
