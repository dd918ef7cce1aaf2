#include "lib/os/load.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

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

struct load load_read(void)
{
    struct load load = {.process = read_clock(CLOCK_PROCESS_CPUTIME_ID),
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
