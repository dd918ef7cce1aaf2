#include "lib/os/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

bool machine_has_aes(void)
{
#if defined(__x86_64__) || defined(__i386__)
    return __builtin_cpu_supports("aes");
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_AES;
#else
    return false;
#endif
}

int64_t machine_uptime_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool machine_boot_id(char out[MACHINE_BOOT_ID_LENGTH + 1], struct error *error)
{
    struct buffer text = {0};
    bool ok = file_read("/proc/sys/kernel/random/boot_id", 256, &text, error);
    if (ok)
        text_copy(out, MACHINE_BOOT_ID_LENGTH + 1, (const char *)text.data);
    buffer_free(&text);
    return ok;
}

enum {
    COLUMN_IDLE = 3,
    COLUMN_IOWAIT = 4,
    COLUMNS = 8
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec used = {0};
    clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

struct machine_load machine_load(void)
{
    struct machine_load load = {.process = read_clock(CLOCK_PROCESS_CPUTIME_ID),
                                .thread = read_clock(CLOCK_THREAD_CPUTIME_ID)};
    char line[256] = "";
    int fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return load;
    char *next = line + strlen("cpu");
    uint64_t tick = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    int columns = read(fd, line, sizeof line - 1) > 0 ? COLUMNS : 0;
    for (int column = 0; column < columns; column++) {
        uint64_t time = strtoull(next, &next, 10) * tick;
        load.machine_all += time;
        if (column != COLUMN_IDLE && column != COLUMN_IOWAIT)
            load.machine_busy += time;
    }
    close(fd);
    return load;
}
