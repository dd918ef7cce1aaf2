#include "lib/daemon/notify.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/os/message_socket.h"
#include "lib/os/socket.h"

static uint64_t number_variable(const char *name, uint64_t most)
{
    const char *text = getenv(name);
    uint64_t number;
    return text && text_number(text, 1, most, &number) ? number : 0;
}

/* A leading '@' stands for the NUL of an abstract address. */
static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || !text_copy(address.sun_path, sizeof address.sun_path, path))
        return -1;
    if (*path == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    int fd = socket_open(AF_UNIX, SOCK_DGRAM);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    close(fd);
    return -1;
}

struct notify notify_open(void)
{
    struct notify notify = {.fd = (int)number_variable(NOTIFY_FD_VARIABLE, INT32_MAX)};
    notify.datagrams = !notify.fd || fcntl(notify.fd, F_SETFD, FD_CLOEXEC) < 0;
    if (notify.datagrams)
        notify.fd = connect_to(getenv("NOTIFY_SOCKET"));
    uint64_t watched = number_variable("WATCHDOG_PID", INT32_MAX);
    if (notify.fd >= 0 && (!watched || watched == (uint64_t)getpid()))
        notify.beat_ms =
            (int64_t)number_variable(NOTIFY_WATCHDOG_VARIABLE, INT64_MAX) / 1000 / NOTIFY_BEATS;
    unsetenv(NOTIFY_FD_VARIABLE);
    unsetenv(NOTIFY_WATCHDOG_VARIABLE);
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_PID");
    return notify;
}

void notify_close(struct notify *notify)
{
    if (notify->fd >= 0)
        close(notify->fd);
    notify->fd = -1;
}

void notify_send(const struct notify *notify, const char *message)
{
    if (notify->fd >= 0 && notify->datagrams)
        socket_send(notify->fd, message, strlen(message), false);
    else if (notify->fd >= 0)
        message_socket_send(notify->fd, message, strlen(message), -1);
}

void notify_status(const struct notify *notify, const struct error *error)
{
    struct arena arena = {0};
    /* A newline would begin another assignment. */
    notify_send(notify, arena_format(&arena, NOTIFY_STATUS "%s" NOTIFY_CAUSE "%d",
                                     text_printable(&arena, error->text), (int)error->cause));
    arena_free(&arena);
}

enum notify_kind notify_receive(int fd, struct error *status)
{
    char message[MESSAGE_SOCKET_MAX + 1];
    ssize_t size = message_socket_receive(fd, message, MESSAGE_SOCKET_MAX, NULL);
    if (size <= 0)
        return size ? NOTIFY_KIND_NONE : NOTIFY_KIND_CLOSED;
    message[size] = '\0';
    if (strncmp(message, NOTIFY_STATUS, strlen(NOTIFY_STATUS)) == 0) {
        const char *text = message + strlen(NOTIFY_STATUS), *end = strstr(text, NOTIFY_CAUSE);
        uint64_t cause;
        if (!end || !text_number(end + strlen(NOTIFY_CAUSE), 0, CAUSES - 1, &cause))
            cause = CAUSE_OTHER;
        error_fail(status, (enum cause)cause, "%.*s", (int)strcspn(text, "\n"), text);
    }
    return strcmp(message, NOTIFY_READY) == 0 ? NOTIFY_KIND_READY : NOTIFY_KIND_OTHER;
}
