#include "lib/os/sysctl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

static int open_key(const char *key, int flags)
{
    char path[128];
    snprintf(path, sizeof path, "/proc/sys/%s", key);
    return open(path, flags | O_CLOEXEC);
}

/* Leaves "" on failure. */
static void read_line(const char *key, char *out, size_t size)
{
    int fd = open_key(key, O_RDONLY);
    ssize_t got = fd < 0 ? 0 : read(fd, out, size - 1);
    out[got > 0 ? got : 0] = '\0';
    out[strcspn(out, "\n")] = '\0';
    if (fd >= 0)
        close(fd);
}

int sysctl_get(const char *key)
{
    char text[16];
    uint64_t value;
    read_line(key, text, sizeof text);
    return text_number(text, 0, INT32_MAX, &value) ? (int)value : -1;
}

bool sysctl_set(const char *key, int value)
{
    int fd = open_key(key, O_WRONLY);
    if (fd < 0)
        return false;
    bool ok = dprintf(fd, "%d\n", value) > 0;
    int number = errno;
    close(fd);
    errno = number;
    return ok;
}

struct sysctl_epoch sysctl_epoch(void)
{
    char boot[40];
    struct stat space = {0};
    struct sysctl_epoch epoch;
    read_line("kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/net", &space);
    snprintf(epoch.text, sizeof epoch.text, "%s/%ju", boot, (uintmax_t)space.st_ino);
    return epoch;
}
