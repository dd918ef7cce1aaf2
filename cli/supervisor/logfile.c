#include "cli/supervisor/logfile.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/daemon/log_queue.h"

#define DROPPED_LINE_MAX 128

static bool reopen(struct logfile *log, struct error *error)
{
    struct home_path file = home_file(log->home->state, LOGFILE_NAME);
    int fd = open(file.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, "cannot write %s", file.path);
    logfile_close(log);
    off_t size = lseek(fd, 0, SEEK_END);
    log->fd = fd;
    log->size = size > 0 ? (size_t)size : 0;
    /* So that what a crash of the supervisor itself prints is kept. */
    if (!log->echo)
        dup2(fd, STDERR_FILENO);
    return true;
}

bool logfile_open(struct logfile *log, const struct home *home, bool echo, struct error *error)
{
    *log = (struct logfile){.home = home, .echo = echo, .fd = -1};
    return reopen(log, error);
}

void logfile_close(struct logfile *log)
{
    if (log->fd >= 0)
        close(log->fd);
    log->fd = -1;
}

/* On a full disk it leaves no part of a line behind. */
static bool append(struct logfile *log, const char *line, size_t size)
{
    off_t start = lseek(log->fd, 0, SEEK_END);
    size_t unreported = log->dropped;
    log_report_dropped(log->fd, &unreported);
    if (unreported || !file_write_all(log->fd, line, size)) {
        (void)!ftruncate(log->fd, start);
        return false;
    }
    log->size = (size_t)start + size + (log->dropped ? DROPPED_LINE_MAX : 0);
    log->dropped = 0;
    return true;
}

void logfile_add(struct logfile *log, const char *line)
{
    size_t size = strlen(line), needed = size + (log->dropped ? DROPPED_LINE_MAX : 0);
    struct error ignored;
    if (log->size + needed > LOGFILE_MAX_BYTES) {
        rename(home_file(log->home->state, LOGFILE_NAME).path,
               home_file(log->home->state, LOGFILE_OLDER_NAME).path);
        reopen(log, &ignored);
    }
    if (log->size + needed > LOGFILE_MAX_BYTES || !append(log, line, size))
        log->dropped++;
    if (log->echo)
        log_queue_add(line);
}

bool logfile_is_from(const char *line, const char *service)
{
    const char *space = strchr(line, ' ');
    size_t length = strlen(service);
    return isdigit((unsigned char)*line) && space && space[-1] == 'Z' &&
           strncmp(space + 1, service, length) == 0 && space[1 + length] == ' ';
}
