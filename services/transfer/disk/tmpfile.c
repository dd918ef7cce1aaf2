#include "services/transfer/disk/tmpfile.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/disk/incoming.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/trash_store.h"

static _Atomic size_t held;
static size_t held_max;

/* The rest are for streams and large files. */
static void allow_a_quarter_of_descriptors(void)
{
    struct rlimit limit;
    held_max = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 4 : 0;
}

/* The umask or a default ACL may have changed the mode. One look tells for the files that follow.
 */
static bool ensure_mode(struct folder *folder, int fd, mode_t mode)
{
    struct stat status;
    if (mode && folder->true_mode == mode)
        return true;
    if (fstat(fd, &status) < 0 || (status.st_mode & 07777) != mode)
        return fchmod(fd, mode) == 0;
    folder->true_mode = mode;
    return true;
}

int tmpfile_write(struct folder *folder, const struct msg_entry *entry, struct blob data)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, allow_a_quarter_of_descriptors);
    if (entry->sparse || entry->xattrs.size || entry->owner.size || entry->acl.size)
        return -1;
    mode_t mode = metadata_mode(entry);
    int fd = ++held <= held_max ? disk_open_tmpfile(folder->fd, mode) : -1;
    if (fd < 0) {
        held--;
        return -1;
    }
    struct error ignored;
    if (incoming_write(fd, data, 0, false, data.size, &ignored) && ensure_mode(folder, fd, mode) &&
        metadata_set_time(fd, entry))
        return fd;
    tmpfile_close(fd);
    return -1;
}

enum verdict tmpfile_publish(int fd, struct folder *folder, const char *path, struct error *error)
{
    const char *leaf;
    int parent = folder_enter(folder, path, &leaf, error);
    do {
        if (parent >= 0 && disk_link_tmpfile(fd, parent, leaf))
            return VERDICT_DONE;
    } while (parent >= 0 && trash_make_room(parent, 0));
    if (parent >= 0)
        error_system(error, "cannot give it its name at the destination");
    return incoming_verdict(error) == VERDICT_FATAL ? VERDICT_FATAL : VERDICT_CHANGED;
}

void tmpfile_close(int fd)
{
    close(fd);
    held--;
}
