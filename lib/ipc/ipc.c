#include "lib/ipc/ipc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/fd.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"
#include "proto/codec.h"

#define LIVENESS_MS 100
#define RECONNECT_MS 10
#define RECONNECT_MAX_MS 200
#define IDLE_MAX 4

/* A connected socket with no call on it. Connecting costs several times as much as a call.
 * ZeroMQ holds up to 100 KiB for it at each end, which IDLE_MAX bounds. */
struct idle_socket {
    void *socket;
    uint64_t instance;
};

struct ipc {
    void *context;
    int run;
    char *run_path;
    _Atomic uint64_t calls;
    pthread_mutex_t lock;
    struct idle_socket idle[IDLE_MAX]; /* oldest first */
    size_t idle_count;
};

static bool not_running(struct error *error, const char *what)
{
    return error_set(error, FAULT_DOWN, "%s is not running; start it with `fourwire up --detach`",
                     what);
}

struct ipc *ipc_open(const struct home *home, struct error *error)
{
    int run = open(home->run, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    void *context = run < 0 ? NULL : zmq_ctx_new();
    if (!context) {
        if (errno == ENOENT)
            not_running(error, "this node");
        else
            error_system(error, "cannot use %s", home->run);
        if (run >= 0)
            close(run);
        return NULL;
    }
    struct ipc *ipc = memory_zeroed(sizeof *ipc);
    ipc->context = context;
    ipc->run = run;
    size_t size = strlen(home->run) + 1;
    ipc->run_path = memcpy(memory_zeroed(size), home->run, size);
    pthread_mutex_init(&ipc->lock, NULL);
    return ipc;
}

void ipc_close(struct ipc *ipc)
{
    for (size_t i = 0; i < ipc->idle_count; i++)
        zmq_close(ipc->idle[i].socket);
    zmq_ctx_term(ipc->context);
    close(ipc->run);
    free(ipc->run_path);
    free(ipc);
}

struct ipc_path ipc_path(struct ipc *ipc, const char *service, const char *suffix)
{
    char name[64];
    struct ipc_path out;
    snprintf(name, sizeof name, "%s.%s", service, suffix);
    if (!socket_short_path(out.path, ipc->run, ipc->run_path, name))
        *out.path = '\0';
    return out;
}

static int open_lock(struct ipc *ipc, const char *service, int flags)
{
    char name[64];
    snprintf(name, sizeof name, "%s.lock", service);
    return openat(ipc->run, name, flags | O_CLOEXEC, 0600);
}

uint64_t ipc_instance(struct ipc *ipc, const char *service)
{
    errno = 0;
    int fd = open_lock(ipc, service, O_RDONLY);
    if (fd < 0)
        return 0;
    uint64_t instance = 0;
    if (!fd_is_locked(fd) || read(fd, &instance, sizeof instance) != sizeof instance)
        instance = 0;
    close(fd);
    return instance;
}

/* ZeroMQ lets a second process bind to a live path, so the lock is what prevents a second instance.
 */
int ipc_claim(struct ipc *ipc, const char *service, struct error *error)
{
    uint64_t instance;
    random_bytes(&instance, sizeof instance);
    instance |= 1;
    int fd = open_lock(ipc, service, O_RDWR | O_CREAT);
    if (fd >= 0 && !fd_lock(fd))
        error_set(error, FAULT_FAILED, "%s is already running for this node", service);
    else if (fd < 0 || write(fd, &instance, sizeof instance) != sizeof instance)
        error_system(error, "cannot write the lock of %s in the run folder", service);
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

static void set_option(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

void *ipc_socket(struct ipc *ipc, int type, bool serve, const char *service, const char *suffix,
                 struct error *error)
{
    char address[128];
    struct ipc_path path = ipc_path(ipc, service, suffix);
    if (!*path.path) {
        error_system(error,
                     "the path %s is too long for a socket, and no link to it can be made in the "
                     "temporary folder",
                     ipc->run_path);
        return NULL;
    }
    snprintf(address, sizeof address, "ipc://%s", path.path);
    void *socket = zmq_socket(ipc->context, type);
    if (socket) {
        zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){LIMIT_IPC_BYTES}, sizeof(int64_t));
        /* A server lingers a moment, so that its last reply leaves. */
        set_option(socket, ZMQ_LINGER, serve ? LIVENESS_MS : 0);
        set_option(socket, ZMQ_RECONNECT_IVL, RECONNECT_MS);
        set_option(socket, ZMQ_RECONNECT_IVL_MAX, RECONNECT_MAX_MS);
        if ((serve ? zmq_bind : zmq_connect)(socket, address) == 0)
            return socket;
    }
    error_set(error, FAULT_FAILED, "cannot open the %s socket of %s: %s", suffix, service,
              zmq_strerror(errno));
    if (socket)
        zmq_close(socket);
    return NULL;
}

void ipc_seal(struct msg_envelope envelope, const struct schema *schema, const void *body,
              struct buffer *out)
{
    struct buffer inner = {0};
    if (body)
        codec_encode(schema, body, &inner);
    envelope.version = IPC_VERSION;
    envelope.body = (struct blob){inner.data, inner.size};
    codec_encode(schema_envelope(), &envelope, out);
    buffer_free(&inner);
}

bool ipc_unseal(struct blob bytes, struct msg_envelope *envelope, struct arena *arena,
                struct error *error)
{
    if (!codec_decode(schema_envelope(), bytes, envelope, arena, error))
        return error_wrap(error, "malformed message");
    if (envelope->version != IPC_VERSION)
        return error_set(error, FAULT_USAGE,
                         "the message has IPC version %" PRIu64 " and this program speaks %d; "
                         "after an upgrade, run `fourwire down` and `fourwire up`",
                         envelope->version, IPC_VERSION);
    return true;
}

bool ipc_receive(void *socket, struct blob *first, struct blob *last, struct arena *arena)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    size_t frames = 0;
    for (bool more = true; more && zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) >= 0; frames++) {
        more = zmq_msg_more(&frame);
        if (frames && more)
            continue;
        last->size = zmq_msg_size(&frame);
        last->data = (const uint8_t *)arena_copy(arena, zmq_msg_data(&frame), last->size);
        if (!frames)
            *first = *last;
    }
    zmq_msg_close(&frame);
    return frames > 0;
}

static bool await_reply(const struct ipc_caller *caller, const char *service, uint64_t instance,
                        void *socket, struct blob *reply)
{
    int timeout = caller->timeout_ms ? caller->timeout_ms : IPC_TIMEOUT_MS;
    struct clock_countdown countdown = clock_countdown(timeout);
    for (int left; (left = clock_countdown_step(&countdown));) {
        zmq_pollitem_t item = {.socket = socket, .events = ZMQ_POLLIN};
        zmq_poll(&item, 1, left < LIVENESS_MS ? (long)left : LIVENESS_MS);
        struct blob first;
        if (ipc_receive(socket, &first, reply, caller->arena))
            return true;
        if (ipc_instance(caller->ipc, service) != instance && errno != EMFILE)
            return error_set(caller->error, FAULT_DOWN,
                             "%s stopped before it answered; see `fourwire logs %s`", service,
                             service);
    }
    error_set(caller->error, FAULT_DOWN, "%s did not answer within %.1f s; see `fourwire status`",
              service, timeout / 1000.0);
    return error_because(caller->error, CAUSE_TIMED_OUT);
}

/* With the lock held. */
static void *remove_idle(struct ipc *ipc, size_t index)
{
    struct idle_socket *entry = &ipc->idle[index];
    void *socket = entry->socket;
    memmove(entry, entry + 1, (--ipc->idle_count - index) * sizeof *entry);
    return socket;
}

static void *take_idle(struct ipc *ipc, uint64_t instance)
{
    void *socket = NULL;
    pthread_mutex_lock(&ipc->lock);
    for (size_t i = ipc->idle_count; !socket && i--;) {
        if (ipc->idle[i].instance == instance)
            socket = remove_idle(ipc, i);
    }
    pthread_mutex_unlock(&ipc->lock);
    return socket;
}

static void keep_idle(struct ipc *ipc, void *socket, uint64_t instance)
{
    pthread_mutex_lock(&ipc->lock);
    if (ipc->idle_count == IDLE_MAX)
        zmq_close(remove_idle(ipc, 0));
    ipc->idle[ipc->idle_count++] = (struct idle_socket){socket, instance};
    pthread_mutex_unlock(&ipc->lock);
}

static bool exchange(const struct ipc_caller *caller, const char *service,
                     const struct buffer *request, struct blob *reply)
{
    if (request->size > LIMIT_IPC_BYTES)
        return error_set(caller->error, FAULT_USAGE, "the request is over the limit of %d MiB",
                         LIMIT_IPC_BYTES >> 20);
    uint64_t instance = ipc_instance(caller->ipc, service);
    if (!instance && errno == EMFILE)
        return error_system(caller->error, "cannot call %s", service);
    if (!instance)
        return not_running(caller->error, service);
    void *socket = take_idle(caller->ipc, instance);
    if (!socket)
        socket = ipc_socket(caller->ipc, ZMQ_DEALER, false, service, "calls", caller->error);
    if (!socket)
        return false;
    /* Queued until the connection is made, and dropped with the socket: it cannot arrive late. */
    zmq_send(socket, request->data, request->size, ZMQ_DONTWAIT);
    bool ok = await_reply(caller, service, instance, socket, reply);
    if (ok)
        keep_idle(caller->ipc, socket, instance);
    else
        zmq_close(socket);
    return ok;
}

bool ipc_call(const struct ipc_caller *caller, const struct method *method, const void *request,
              void *reply)
{
    const char *service = *method->service == '*' ? caller->service : method->service;
    struct msg_envelope call = {
        .id = ++caller->ipc->calls, .method = method->name, .job = caller->job};
    struct buffer sealed = {0};
    ipc_seal(call, method->request(), request, &sealed);
    struct blob bytes;
    bool ok = exchange(caller, service, &sealed, &bytes);
    buffer_free(&sealed);

    struct msg_envelope answer;
    if (!ok || !ipc_unseal(bytes, &answer, caller->arena, caller->error))
        return false;
    if (answer.fault) {
        error_set(caller->error, answer.fault <= FAULT_DOWN ? answer.fault : FAULT_FAILED, "%s",
                  answer.error);
        return error_because(caller->error, answer.cause < CAUSES ? answer.cause : CAUSE_OTHER);
    }
    if (answer.id != call.id)
        return error_set(caller->error, FAULT_FAILED, "%s answered another call", service);
    return !reply ||
           codec_decode(method->reply(), answer.body, reply, caller->arena, caller->error);
}
