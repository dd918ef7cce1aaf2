#include "services/transfer/dialler/vigil.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "lib/os/socket.h"

#define QUIET_MS 500
#define KNOCK_MS 300

void vigil_start(struct vigil *vigil, int64_t now)
{
    *vigil = (struct vigil){.alive = now};
}

void vigil_stop(struct vigil *vigil)
{
    while (vigil->count)
        close(vigil->knocks[--vigil->count]);
    vigil->first_knock = vigil->last_knock = 0;
}

/* A refusal crosses the wire too. */
static bool is_answered(int fd)
{
    int failure = 0;
    struct pollfd knock = {.fd = fd, .events = POLLOUT};
    if (poll(&knock, 1, 0) <= 0)
        return false;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure == ECONNREFUSED || (!failure && !(knock.revents & POLLHUP));
}

bool vigil_check(struct vigil *vigil, const struct control_target *target, uint64_t progress,
                 int64_t now, int64_t patience_ms)
{
    bool alive = progress != vigil->progress;
    for (size_t i = 0; i < vigil->count; i++)
        alive = alive || is_answered(vigil->knocks[i]);
    if (alive) {
        vigil_stop(vigil);
        vigil->progress = progress;
        vigil->alive = now;
    }
    if (now - vigil->alive < QUIET_MS)
        return true;
    if (!vigil->first_knock)
        vigil->first_knock = now;
    if (now - vigil->last_knock >= KNOCK_MS && vigil->count < VIGIL_KNOCKS) {
        int fd = socket_connect(&target->address, target->port, target->index);
        if (fd >= 0)
            vigil->knocks[vigil->count++] = fd;
        vigil->last_knock = now;
    }
    /* Counted from the first knock, so that a pause of our own is not held against the wire. */
    return now - vigil->first_knock < patience_ms - QUIET_MS;
}
