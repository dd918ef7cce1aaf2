/* A request brings a socket of its own and is served on a thread of its own, so a slow disk under
 * one file holds up no other. */
#include "lib/daemon/file_broker.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/ipc/handoff.h"
#include "lib/os/fd.h"
#include "lib/os/message_socket.h"
#include "lib/os/shared.h"
#include "lib/os/thread.h"

#define REQUESTS_FD 3

static struct {
    const struct home *home;
    const struct file_broker_list *list;
    pid_t pid;
    int requests; /* carries the socket of each request */
} broker;

static bool await(int socket, const struct schema *schema, void *message, int *fd,
                  struct arena *arena, struct error *error)
{
    while (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;
    return handoff_receive(socket, schema, message, fd, arena, error);
}

static bool is_among(const char *const *names, const char *path)
{
    const char *folders[] = {broker.home->data, broker.home->state, broker.home->run};
    for (; names && *names; names++) {
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            if (strcmp(path, home_file(folders[i], *names).path) == 0)
                return true;
        }
    }
    return false;
}

/* The data folder itself is what is locked while a key is made. */
static bool may_read(const char *path)
{
    static const char *const common[] = {
        CONFIG_NAME_FILE,   HOME_KEY, HOME_CERTIFICATE, HOME_MESH_KEY, HOME_PEERS,
        HOME_REMOVED_PEERS, NULL};
    if (strcmp(path, broker.home->config) == 0 || strcmp(path, broker.home->data) == 0 ||
        is_among(common, path))
        return true;
    struct config *config =
        broker.list->is_named ? config_load(broker.home, &(struct error){0}) : NULL;
    bool named = config && broker.list->is_named(config, path);
    config_release(config);
    return named;
}

/* NULL on failure. */
static void *map_contents(int contents, size_t size)
{
    if (!shared_is_fixed(contents, size))
        return NULL;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, contents, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static bool replace(const struct msg_clerk_request *request, int contents, struct error *error)
{
    size_t size = request->size;
    void *bytes = size ? map_contents(contents, size) : NULL;
    if (size && !bytes)
        return error_system(error, "cannot take the contents of %s", request->path);
    bool ok = file_replace(request->path, bytes, size, (mode_t)request->mode, error);
    if (bytes)
        munmap(bytes, size);
    return ok;
}

static bool perform(const struct msg_clerk_request *request, int contents, int *opened,
                    struct error *error)
{
    bool writable = is_among(broker.list->writes, request->path);
    if (!writable && !(request->action == FILE_READ && may_read(request->path))) {
        errno = EACCES;
        return error_system(error, "this service is confined, and may not use %s", request->path);
    }
    if (request->action == FILE_REPLACE)
        return replace(request, contents, error);
    if (request->action == FILE_REMOVE)
        return file_remove(request->path, error);
    *opened = file_open(request->path, (enum file_action)request->action, error);
    return *opened >= 0;
}

static void *serve(void *argument)
{
    int socket = *(int *)argument, contents, opened = -1;
    struct arena arena = {0};
    struct msg_clerk_request request;
    struct error error;
    bool ok = await(socket, schema_clerk_request(), &request, &contents, &arena, &error) &&
              perform(&request, contents, &opened, &error);
    struct msg_clerk_answer answer = {0};
    if (!ok)
        answer = (struct msg_clerk_answer){(uint64_t)error.number, error.text, error.cause};
    handoff_send(socket, schema_clerk_answer(), &answer, opened, &error);
    if (opened >= 0)
        close(opened);
    if (contents >= 0)
        close(contents);
    close(socket);
    arena_free(&arena);
    free(argument);
    return NULL;
}

static _Noreturn void run(int requests, sandbox_filter *filter)
{
    if (dup2(requests, REQUESTS_FD) < 0)
        _exit(1);
    fd_close_from(REQUESTS_FD + 1);
    thread_set_name("fourwire-clerk");
    sandbox_capabilities(SANDBOX_FILES);
    filter(SANDBOX_FILES | SANDBOX_OFFLINE);
    struct arena arena = {0};
    struct error error;
    for (;; arena_reset(&arena)) {
        int *socket = memory_zeroed(sizeof *socket);
        if (!await(REQUESTS_FD, schema_nothing(), &(struct msg_nothing){0}, socket, &arena, &error))
            _exit(0);
        if (!thread_start(NULL, "request", serve, socket, &error))
            serve(socket);
    }
}

/* Returns a socket on which the answer waits, or -1. */
static int send_request(const struct msg_clerk_request *request, int contents, struct error *error)
{
    int pair[2];
    if (!message_socket_pair(pair, true)) {
        error_system(error, "cannot ask for %s", request->path);
        return -1;
    }
    bool ok =
        handoff_send(pair[0], schema_clerk_request(), request, contents, error) &&
        handoff_send(broker.requests, schema_nothing(), &(struct msg_nothing){0}, pair[1], error);
    /* A passed socket must stay open until it has arrived, so it cannot tell of the broker's end.
     */
    struct pollfd ends[] = {{pair[0], POLLIN, 0}, {broker.requests, POLLIN, 0}};
    while (ok && poll(ends, COUNT_OF(ends), -1) < 0 && errno == EINTR)
        continue;
    close(pair[1]);
    if (!ok)
        close(pair[0]);
    return ok ? pair[0] : -1;
}

static bool ask(const struct file_request *file, int *opened, struct error *error)
{
    struct msg_clerk_request request = {file->action, file->path, file->size, file->mode};
    int contents = file->size ? shared_create(file->size) : -1, socket = -1;
    void *bytes = contents < 0 ? NULL : map_contents(contents, file->size);
    if (bytes)
        munmap(memcpy(bytes, file->bytes, file->size), file->size);
    if (file->size && !bytes)
        error_system(error, "cannot write %s", file->path);
    else
        socket = send_request(&request, contents, error);
    if (contents >= 0)
        close(contents);
    if (socket < 0)
        return false;
    struct arena arena = {0};
    struct msg_clerk_answer answer;
    bool ok = await(socket, schema_clerk_answer(), &answer, opened, &arena, error);
    if (ok && *answer.error) {
        ok = error_fail(error, (enum cause)answer.cause, "%s", answer.error);
        error->number = (int)answer.number;
    }
    close(socket);
    arena_free(&arena);
    return ok;
}

bool file_broker_start(const struct home *home, const struct file_broker_list *list,
                       sandbox_filter *filter, struct error *error)
{
    int pair[2];
    if (!message_socket_pair(pair, true))
        return error_system(error, "cannot start the file broker");
    broker.home = home;
    broker.list = list;
    broker.requests = pair[0];
    broker.pid = fork();
    if (broker.pid == 0) {
        close(pair[0]);
        run(pair[1], filter);
    }
    bool ok = broker.pid > 0 || error_system(error, "cannot start the file broker");
    close(pair[1]);
    if (ok)
        file_set_broker(ask);
    else
        close(pair[0]);
    return ok;
}

bool file_broker_has_died(void)
{
    siginfo_t end = {0};
    return broker.pid > 0 &&
           waitid(P_PID, (id_t)broker.pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid;
}

void file_broker_stop(void)
{
    if (broker.pid <= 0)
        return;
    file_set_broker(NULL);
    close(broker.requests);
    waitpid(broker.pid, NULL, 0);
    broker.pid = 0;
}
