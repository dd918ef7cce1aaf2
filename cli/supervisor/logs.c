#include "cli/supervisor/logs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/daemon/log_queue.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

#define DROPPED_LINE_MAX 128

static bool reopen(struct logs *log, struct error *error)
{
    struct home_path file = home_file(log->home->state, LOGS_NAME);
    int fd = open(file.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, "cannot write %s", file.path);
    logs_close(log);
    off_t size = lseek(fd, 0, SEEK_END);
    log->fd = fd;
    log->size = size > 0 ? (size_t)size : 0;
    /* So that what a crash of the supervisor itself prints is kept. */
    if (!log->echo)
        dup2(fd, STDERR_FILENO);
    return true;
}

bool logs_open(struct logs *log, const struct home *home, bool echo, struct error *error)
{
    *log = (struct logs){.home = home, .echo = echo, .fd = -1};
    return reopen(log, error);
}

void logs_close(struct logs *log)
{
    if (log->fd >= 0)
        close(log->fd);
    log->fd = -1;
}

/* On a full disk it leaves no part of a line behind. */
static bool append(struct logs *log, const char *line, size_t size)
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

void logs_add(struct logs *log, const char *line)
{
    size_t size = strlen(line), needed = size + (log->dropped ? DROPPED_LINE_MAX : 0);
    struct error ignored;
    if (log->size + needed > LOGS_MAX_BYTES) {
        rename(home_file(log->home->state, LOGS_NAME).path,
               home_file(log->home->state, LOGS_OLDER_NAME).path);
        reopen(log, &ignored);
    }
    if (log->size + needed > LOGS_MAX_BYTES || !append(log, line, size))
        log->dropped++;
    if (log->echo)
        log_queue_add(line);
}

bool logs_is_from(const char *line, const char *service)
{
    const char *space = strchr(line, ' ');
    size_t length = strlen(service);
    return isdigit((unsigned char)*line) && space && space[-1] == 'Z' &&
           strncmp(space + 1, service, length) == 0 && space[1 + length] == ' ';
}

#define FOLLOW_MS 100

static void print_json(struct invocation *self, char *line)
{
    static const char *const names[] = {"time", "service", "level"};
    json_t *json = json_object();
    for (size_t i = 0; i < 3 && line; i++) {
        char *word = strsep(&line, " ");
        if (i == 2)
            word[strcspn(word, ":")] = '\0';
        json_object_set_new(json, names[i], jsonform_string(word));
    }
    json_object_set_new(json, "text", jsonform_string(line ? line : ""));
    command_print_json(self, json);
}

static void print_line(struct invocation *self, char *line)
{
    if (self->arguments.count && !logs_is_from(line, self->arguments.items[0]))
        return;
    struct arena arena = {0};
    if (self->json)
        print_json(self, line);
    else
        puts(text_printable(&arena, line));
    arena_free(&arena);
}

/* A line that is still being written is left for the next call. */
static void print_rest(struct invocation *self, FILE *file)
{
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        if (line[size - 1] != '\n') {
            fseek(file, -size, SEEK_CUR);
            break;
        }
        line[size - 1] = '\0';
        print_line(self, line);
    }
    clearerr(file);
    free(line);
}

static bool is_replaced(FILE *file, const char *path)
{
    struct stat ours, named;
    return fstat(fileno(file), &ours) < 0 || stat(path, &named) < 0 || ours.st_ino != named.st_ino;
}

/* Takes over `file`, which is NULL while there is no log. Ends when nobody reads the output. */
static void follow(struct invocation *self, FILE *file, const char *path)
{
    while (fflush(stdout) == 0) {
        clock_sleep_ms(FOLLOW_MS);
        if (file && is_replaced(file, path)) {
            print_rest(self, file);
            fclose(file);
            file = NULL;
        }
        if (!file)
            file = fopen(path, "re");
        if (file)
            print_rest(self, file);
    }
    if (file)
        fclose(file);
}

static bool run(struct invocation *self)
{
    if (self->arguments.count && !stack_check_name(self->arguments.items[0], &self->error))
        return false;
    struct home_path current = home_file(self->home.state, LOGS_NAME);
    FILE *older = fopen(home_file(self->home.state, LOGS_OLDER_NAME).path, "re");
    if (older) {
        print_rest(self, older);
        fclose(older);
    }
    FILE *file = fopen(current.path, "re");
    if (file)
        print_rest(self, file);
    else if (errno != ENOENT)
        return error_system(&self->error, "cannot read %s", current.path);
    else
        command_warn("no log yet: `fourwire up` keeps one. A service that runs on its own logs to "
                     "its standard error, so look in its terminal, journal or container.");
    if (command_flag(self, "follow"))
        follow(self, file, current.path);
    else if (file)
        fclose(file);
    return true;
}

static const struct command_option options[] = {
    {.name = "follow", .help = "Keep printing new lines", .letter = 'f'}, {0}};

const struct command command_logs = {
    .name = "logs",
    .arguments = "[SERVICE]",
    .summary = "Show what the services said",
    .details = "Prints the log that `fourwire up` keeps, oldest line first, with the stack up or "
               "down. SERVICE may also be `supervisor`.",
    .examples = "fourwire logs -f gateway\n"
                "fourwire logs | grep job=",
    .most = 1,
    .offer = OFFER_SERVICES,
    .options = options,
    .run = run,
};
