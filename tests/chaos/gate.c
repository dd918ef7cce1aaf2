/* Preloaded into a node ahead of shim.c. It counts transfer's reads and changes under $SHIM_DISK,
 * holds them from a chosen one on, and notes which writes no sync has covered. gate.py has the
 * other side of $GATE_FILE, and is woken through the FIFO $GATE_BELL. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRITES_MAX 16384
#define POLL_US 3000
#define MOUNTS_BYTES_MAX (1 << 20)

enum step {
    READ,
    CHANGE,
    STEP_KINDS
};

static struct {
    _Atomic uint64_t steps[STEP_KINDS], closes_at[STEP_KINDS], closed, delay_us, finished, noted;
    struct {
        _Atomic uint64_t device, inode, offset, size; /* no size: it is synced */
    } writes[WRITES_MAX];
} * gate;
static const char *disk;
static int bell;

__attribute__((constructor)) static void join(void)
{
    disk = getenv("SHIM_DISK");
    if (!disk || !getenv("GATE_FILE") || strcmp(program_invocation_short_name, "fourwire-transfer"))
        return;
    int fd = open(getenv("GATE_FILE"), O_RDWR | O_CLOEXEC);
    bell = open(getenv("GATE_BELL"), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    gate = mmap(NULL, sizeof *gate, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (gate == MAP_FAILED || bell < 0)
        abort();
    close(fd);
}

static bool is_on_disk(int fd)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return gate && fd >= 0 && readlink(link, path, sizeof path - 1) > 0 &&
           strncmp(path, disk, strlen(disk)) == 0;
}

static bool enter(enum step kind, int fd)
{
    if (!is_on_disk(fd))
        return false;
    if (++gate->steps[kind] >= gate->closes_at[kind] && !atomic_exchange(&gate->closed, 1))
        (void)!write(bell, ".", 1);
    if (gate->delay_us)
        usleep(gate->delay_us);
    while (gate->closed)
        usleep(POLL_US);
    return true;
}

#define GATED(name, folder, parameters, arguments) \
    int name parameters                            \
    {                                              \
        bool ours = enter(CHANGE, folder);         \
        int result = REAL(name) arguments;         \
        if (ours)                                  \
            gate->finished++;                      \
        return result;                             \
    }

GATED(renameat, to, (int from, const char *old, int to, const char *name), (from, old, to, name))
GATED(renameat2, to, (int from, const char *old, int to, const char *name, unsigned flags),
      (from, old, to, name, flags))
GATED(linkat, to, (int from, const char *old, int to, const char *name, int flags),
      (from, old, to, name, flags))
GATED(unlinkat, folder, (int folder, const char *name, int flags), (folder, name, flags))
GATED(mkdirat, folder, (int folder, const char *name, mode_t mode), (folder, name, mode))

ssize_t pread64(int fd, void *bytes, size_t size, off64_t offset)
{
    enter(READ, fd);
    return REAL(pread64)(fd, bytes, size, offset);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    bool ours = enter(CHANGE, fd);
    ssize_t written = REAL(pwrite64)(fd, bytes, size, offset);
    struct stat status;
    if (ours && written > 0 && fstat(fd, &status) == 0) {
        uint64_t n = gate->noted++;
        if (n >= WRITES_MAX)
            abort();
        gate->writes[n].device = status.st_dev;
        gate->writes[n].inode = status.st_ino;
        gate->writes[n].offset = offset;
        gate->writes[n].size = written;
    }
    return written;
}

/* A sync covers the writes that had returned when it began. */
static int sync_writes(int (*real)(int), int fd, bool whole_volume)
{
    uint64_t count = gate ? gate->noted : 0;
    int result = real(fd);
    struct stat status;
    if (result < 0 || getenv("SHIM_NO_SYNC") || fstat(fd, &status) < 0)
        return result;
    for (uint64_t n = 0; n < count; n++) {
        if (gate->writes[n].device == status.st_dev &&
            (whole_volume || gate->writes[n].inode == status.st_ino))
            gate->writes[n].size = 0;
    }
    return result;
}

int fsync(int fd)
{
    return sync_writes(REAL(fsync), fd, false);
}

int fdatasync(int fd)
{
    return sync_writes(REAL(fdatasync), fd, false);
}

int syncfs(int fd)
{
    return sync_writes(REAL(syncfs), fd, true);
}

/* The rig's volumes stand for disks, and an offload is not content with copies in memory. */
FILE *fopen64(const char *path, const char *mode)
{
    FILE *real = REAL(fopen64)(path, mode);
    if (!gate || !real || strcmp(path, "/proc/self/mountinfo"))
        return real;
    FILE *shown = fmemopen(NULL, MOUNTS_BYTES_MAX, "w+");
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, real) > 0; fputs(line, shown)) {
        char *type = strstr(line, " - tmpfs ");
        if (type)
            memcpy(type, " - drive ", strlen(" - drive "));
    }
    free(line);
    fclose(real);
    rewind(shown);
    return shown;
}
