#include "lib/os/darwin/helper_client.h"

#include <errno.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/os/message_socket.h"

#define ANSWER_MS 5000
#define INSTALLED "/Library/PrivilegedHelperTools/fourwire-mesh-helper"

static int connection = -1, tun = -1;

void helper_client_set_tun(int fd)
{
    tun = fd;
}

void helper_client_close(void)
{
    if (connection >= 0)
        close(connection);
    if (tun >= 0)
        shutdown(tun, SHUT_RD);
    connection = -1;
}

/* No ordinary user can make a socket in that folder. At boot, launchd may start the helper after
 * the node. */
static bool reach(struct error *error)
{
    struct sockaddr_un name = {sizeof name, AF_UNIX, MESH_HELPER_SOCKET};
    connection = message_socket_open();
    if (connection >= 0 && connect(connection, (struct sockaddr *)&name, sizeof name) == 0)
        return true;
    error_system(error, "cannot reach fourwire-mesh-helper at " MESH_HELPER_SOCKET);
    helper_client_close();
    bool starting = error->number != EACCES && access(INSTALLED, F_OK) == 0;
    return error_because(error, starting ? CAUSE_NOT_RUNNING : CAUSE_PERMISSION);
}

static bool receive(int *answer, int *passed)
{
    struct pollfd wait = {connection, .events = POLLIN};
    ssize_t size;
    do {
        size = poll(&wait, 1, ANSWER_MS)
                   ? message_socket_receive(connection, answer, sizeof *answer, passed)
                   : 0;
    } while (size < 0 && errno == EAGAIN);
    return size == sizeof *answer;
}

bool helper_client_ask(struct mesh_helper_request *request, int *passed, const char *what,
                       struct error *error)
{
    int answer;
    request->version = MESH_HELPER_VERSION;
    if (connection < 0 && !reach(error))
        return false;
    if (!message_socket_send(connection, request, sizeof *request, -1) ||
        !receive(&answer, passed)) {
        helper_client_close();
        return error_fail(error, CAUSE_CLOSED, "cannot %s: fourwire-mesh-helper did not answer",
                          what);
    }
    if (answer == EPROTONOSUPPORT)
        return error_fail(error, CAUSE_PERMISSION, "fourwire-mesh-helper is of another version");
    if (answer == EALREADY) {
        error_set(error, FAULT_USAGE, "another node on this machine already runs the mesh");
        return error_because(error, CAUSE_LOCKED);
    }
    errno = answer;
    return !answer || error_system(error, "cannot %s", what);
}
