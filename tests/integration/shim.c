/* Preloaded into a node to imitate disks and clocks that the test machine does not have. A variable
 * turns each on. The disk is what lies under $SHIM_DISK.
 *
 *   SHIM_COARSE=1       times are kept to 2 seconds, as on FAT
 *   SHIM_FOLD=1         names that differ only in letter case are one, as on exFAT
 *   SHIM_FILES_SYNC=1   only files can be synced, as on some FUSE and network mounts
 *   SHIM_READ_MBPS=N    the disk reads N MB a second; SHIM_WRITE_MBPS likewise
 *   SHIM_STALL=FILE     reads and writes hang while FILE exists
 *   SHIM_QUOTA=FILE     writes fail with EDQUOT while FILE exists
 *   SHIM_BAD_SYNC=FILE  syncs fail with EIO while FILE exists, and the file's last write is lost
 *   SHIM_BAD_WRITE=FILE writes stop half-way and then fail with EIO while FILE exists
 *   SHIM_BAD_READ=FILE  reads fail with EIO while FILE exists; with SHIM_BAD_RENAME, new names do
 *   SHIM_BAD_CLOSE=FILE closing a file that was written fails with EIO while FILE exists
 *   SHIM_CLOCK=FILE     the date is ahead by as many seconds as FILE has bytes
 *
 * Each call that such a fault strikes adds a byte to its FILE. Three more make the node itself
 * wrong, for a check to object to:
 *
 *   SHIM_ROT=FILE       writes spoil their first byte and succeed while FILE exists
 *   SHIM_NO_SYNC=1      syncs succeed and do nothing
 *   SHIM_LEAK=1         each rename leaks a descriptor and some memory
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define EXFAT_MAGIC 0x2011bab0
#define WRITES_KEPT 64
#define LEAK_SIZE 65536

/* The variable's value, if `fd` is on the disk. */
static const char *setting(const char *variable, int fd)
{
    const char *value = getenv(variable), *disk = getenv("SHIM_DISK");
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!value || !disk || fd < 0 || readlink(link, path, sizeof path - 1) < 0)
        return NULL;
    return strncmp(path, disk, strlen(disk)) == 0 ? value : NULL;
}

static bool is_on(const char *variable, int fd)
{
    const char *file = setting(variable, fd);
    if (!file || access(file, F_OK) < 0)
        return false;
    int count = open(file, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (count >= 0) {
        (void)!write(count, ".", 1);
        close(count);
    }
    return true;
}

static int fail(int number)
{
    errno = number;
    return -1;
}

/* One head: threads take turns. */
static ssize_t take_time(const char *variable, int fd, ssize_t bytes)
{
    static pthread_mutex_t head = PTHREAD_MUTEX_INITIALIZER;
    if (bytes <= 0)
        return bytes;
    while (is_on("SHIM_STALL", fd))
        usleep(10000);
    const char *rate = setting(variable, fd);
    if (rate) {
        pthread_mutex_lock(&head);
        usleep(bytes / atoi(rate));
        pthread_mutex_unlock(&head);
    }
    return bytes;
}

ssize_t pread64(int fd, void *bytes, size_t size, off64_t offset)
{
    if (is_on("SHIM_BAD_READ", fd))
        return fail(EIO);
    return take_time("SHIM_READ_MBPS", fd, REAL(pread64)(fd, bytes, size, offset));
}

struct last_write {
    ino_t inode;
    off64_t offset, size;
};

/* Notes the last write to a file since its last sync, and returns the one noted before. */
static struct last_write swap_last_write(int fd, off64_t offset, off64_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct last_write writes[WRITES_KEPT];
    struct stat status;
    if (!setting("SHIM_BAD_SYNC", fd) || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return (struct last_write){0};
    pthread_mutex_lock(&lock);
    struct last_write before = writes[status.st_ino % WRITES_KEPT];
    writes[status.st_ino % WRITES_KEPT] = (struct last_write){status.st_ino, offset, size};
    pthread_mutex_unlock(&lock);
    return before.inode == status.st_ino ? before : (struct last_write){0};
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    if (is_on("SHIM_QUOTA", fd))
        return fail(EDQUOT);
    if (is_on("SHIM_BAD_WRITE", fd) && !(size /= 2))
        return fail(EIO);
    ssize_t written = REAL(pwrite64)(fd, bytes, size, offset);
    if (written > 0 && is_on("SHIM_ROT", fd))
        REAL(pwrite64)(fd, &(char){(char)~*(const char *)bytes}, 1, offset);
    if (written > 0)
        swap_last_write(fd, offset, written);
    return take_time("SHIM_WRITE_MBPS", fd, written);
}

/* Linux may drop the pages that it could not write, and the next sync then succeeds. */
static int sync_file(int (*real)(int), int fd)
{
    struct last_write last = swap_last_write(fd, 0, 0);
    if (!is_on("SHIM_BAD_SYNC", fd))
        return setting("SHIM_NO_SYNC", fd) ? 0 : real(fd);
    if (last.size)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, last.offset, last.size);
    return fail(EIO);
}

int close(int fd)
{
    bool fails = setting("SHIM_BAD_CLOSE", fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
                 is_on("SHIM_BAD_CLOSE", fd);
    int result = REAL(close)(fd);
    return fails ? fail(EIO) : result;
}

int fsync(int fd)
{
    struct stat status;
    if (setting("SHIM_FILES_SYNC", fd) && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(EINVAL);
    return sync_file(REAL(fsync), fd);
}

int fdatasync(int fd)
{
    return sync_file(REAL(fdatasync), fd);
}

int syncfs(int fd)
{
    return sync_file(REAL(syncfs), fd);
}

int futimens(int fd, const struct timespec times[2])
{
    if (!times || !setting("SHIM_COARSE", fd))
        return REAL(futimens)(fd, times);
    return REAL(futimens)(fd, (struct timespec[]){times[0], {.tv_sec = times[1].tv_sec & ~1L}});
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static __typeof__(&clock_gettime) _Atomic real;
    if (!real)
        real = REAL(clock_gettime);
    int result = real(clock, now), before = errno;
    const char *file = clock == CLOCK_REALTIME ? getenv("SHIM_CLOCK") : NULL;
    struct stat status;
    if (file && stat(file, &status) == 0)
        now->tv_sec += status.st_size;
    errno = before;
    return result;
}

time_t time(time_t *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}

/* Held from the look-up of a name until it is made, as a file system holds a folder's lock. */
static pthread_mutex_t names = PTHREAD_MUTEX_INITIALIZER;

/* Takes the lock, and returns the name as the folder spells it. */
static const char *fold(int folder, const char *name)
{
    static char spelt[NAME_MAX + 1];
    pthread_mutex_lock(&names);
    if (!setting("SHIM_FOLD", folder))
        return name;
    DIR *entries = fdopendir(REAL(openat64)(folder, ".", O_RDONLY | O_DIRECTORY));
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (strcasecmp(entry->d_name, name) == 0)
            name = memmove(spelt, entry->d_name, strlen(entry->d_name) + 1);
    }
    if (entries)
        closedir(entries);
    return name;
}

static int unlock(int result)
{
    pthread_mutex_unlock(&names);
    return result;
}

int openat64(int folder, const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return unlock(REAL(openat64)(folder, fold(folder, name), flags, mode));
}

int fstatat64(int folder, const char *name, struct stat64 *status, int flags)
{
    return unlock(REAL(fstatat64)(folder, fold(folder, name), status, flags));
}

int mkdirat(int folder, const char *name, mode_t mode)
{
    return unlock(REAL(mkdirat)(folder, fold(folder, name), mode));
}

int renameat2(int from, const char *old, int to, const char *name, unsigned flags)
{
    if (is_on("SHIM_BAD_RENAME", to))
        return fail(EIO);
    if (setting("SHIM_LEAK", to) && dup(to) >= 0)
        memset(malloc(LEAK_SIZE), 1, LEAK_SIZE);
    return unlock(REAL(renameat2)(from, old, to, fold(to, name), flags));
}

int linkat(int from, const char *old, int to, const char *name, int flags)
{
    return is_on("SHIM_BAD_RENAME", to) ? fail(EIO) : REAL(linkat)(from, old, to, name, flags);
}

int renameat(int from, const char *old, int to, const char *name)
{
    return renameat2(from, old, to, name, 0);
}

int fstatfs64(int fd, struct statfs64 *status)
{
    int result = REAL(fstatfs64)(fd, status);
    if (setting("SHIM_FOLD", fd))
        status->f_type = EXFAT_MAGIC;
    return result;
}
