#include "lib/os/hardware_ports.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/limits.h"
#include "lib/base/log.h"
#include "lib/os/fd.h"
#include "lib/os/spawn.h"

#define READ_STEP 4096

/* What follows `label` on the line, without the blanks around it, or NULL. */
static const char *value_of(char *line, const char *label, size_t longest)
{
    if (strncmp(line, label, strlen(label)) != 0)
        return NULL;
    char *value = line + strlen(label);
    value += strspn(value, " \t");
    size_t length = strlen(value);
    while (length && strchr(" \t\r", value[length - 1]))
        value[--length] = '\0';
    return length && length <= longest ? value : NULL;
}

/* A record's device is on the line after its title. The VLANs at the end have other labels. */
struct hardware_ports hardware_ports_parse(const void *text, size_t size, struct arena *arena)
{
    struct hardware_ports ports = {arena_alloc(arena, LIMIT_LINKS * sizeof *ports.items), 0};
    const char *title = NULL;
    for (char *rest = size ? arena_copy(arena, text, size) : NULL;
         rest && ports.count < LIMIT_LINKS;) {
        char *line = rest;
        rest = strchr(line, '\n');
        if (rest)
            *rest++ = '\0';
        const char *device = value_of(line, "Device:", LIMIT_INTERFACE);
        if (title && device)
            ports.items[ports.count++] = (struct hardware_port){device, title};
        title = value_of(line, "Hardware Port:", HARDWARE_PORTS_TITLE_MAX);
    }
    return ports;
}

const char *hardware_ports_title(const struct hardware_ports *ports, const char *device)
{
    for (size_t i = 0; i < ports->count; i++) {
        if (strcmp(ports->items[i].device, device) == 0)
            return ports->items[i].title;
    }
    return "";
}

static bool read_to_end(int fd, int64_t deadline, struct buffer *out, struct error *error)
{
    for (int64_t left; (left = deadline - clock_ms()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        ssize_t got = read(fd, buffer_room(out, READ_STEP), READ_STEP);
        if (got <= 0)
            return got == 0 || error_system(error, "cannot read its output");
        out->size += (size_t)got;
        if (out->size > HARDWARE_PORTS_BYTES_MAX)
            return error_fail(error, CAUSE_LIMIT, "it printed too much");
    }
    return error_fail(error, CAUSE_TIMED_OUT, "it took too long");
}

static bool await_success(pid_t child, int64_t deadline, struct error *error)
{
    int status = -1;
    pid_t ended;
    while (!(ended = waitpid(child, &status, WNOHANG)) && clock_ms() < deadline)
        clock_sleep_ms(1);
    if (ended)
        return status == 0 || error_fail(error, CAUSE_COMMAND_FAILED, "it failed");
    kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return error_fail(error, CAUSE_TIMED_OUT, "it took too long");
}

bool hardware_ports_run(const char *program, int timeout_ms, struct buffer *out,
                        struct error *error)
{
    int ends[2];
    if (!fd_pipe(ends))
        return error_system(error, "cannot run %s", program);
    int64_t deadline = clock_ms() + timeout_ms;
    pid_t child = spawn_bound((char *[]){(char *)program, "-listallhardwareports", NULL},
                              (char *[]){NULL}, ends[1], ends[1]);
    bool ok = child > 0 || error_system(error, "it did not start");
    close(ends[1]);
    ok = ok && read_to_end(ends[0], deadline, out, error);
    if (ok)
        ok = await_success(child, deadline, error);
    else if (child > 0)
        await_success(child, 0, &(struct error){0});
    close(ends[0]);
    return ok || error_wrap(error, "cannot run %s", program);
}

struct hardware_ports hardware_ports_get(struct hardware_ports_cache *cache, uint64_t hardware,
                                         int64_t now_ms, struct arena *arena)
{
    if ((!cache->known || cache->hardware != hardware) && now_ms >= cache->retry_at) {
        struct buffer text = {0};
        struct error error;
        cache->hardware = hardware;
        cache->known = hardware_ports_run(cache->program, cache->timeout_ms, &text, &error);
        if (cache->known) {
            buffer_free(&cache->text);
            cache->text = text;
        } else {
            log_debug("%s", error.text);
            buffer_free(&text);
            cache->retry_at = now_ms + HARDWARE_PORTS_RETRY_MS;
        }
    }
    return hardware_ports_parse(cache->text.data, cache->text.size, arena);
}
