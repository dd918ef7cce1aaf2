/* Calls to the services of this node: msgpack over ZeroMQ, in the run folder. Safe from any thread.
 * Each call has a socket to itself, which is reused only if the call was answered and the service
 * has not restarted since. So no call can get the late reply to another. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/config/home.h"
#include "lib/os/socket.h"
#include "proto/messages.h"

#define IPC_VERSION 1
#define IPC_TIMEOUT_MS 5000

struct ipc;

/* Fails with FAULT_DOWN if the run folder is not there. */
struct ipc *ipc_open(const struct home *home, struct error *error);
/* Close every socket from ipc_socket first. */
void ipc_close(struct ipc *ipc);

/* Who is calling, and where the reply's strings go. */
struct ipc_caller {
    struct ipc *ipc;
    struct arena *arena;
    struct error *error;
    int timeout_ms;      /* 0 for IPC_TIMEOUT_MS */
    const char *service; /* only for a method that every service has */
    const char *job;     /* tags the service's log lines; may be NULL */
};

/* Blocks. Fails with the service's own error, or with FAULT_DOWN: at once if it is not running,
 * within 100 ms if it dies, else at the timeout, with CAUSE_TIMED_OUT. Time that the caller spends
 * stopped does not count. `request` may be NULL for all defaults, and `reply` NULL to drop it. */
bool ipc_call(const struct ipc_caller *caller, const struct method *method, const void *request,
              void *reply);

/* The typed form of each call: ipc_router_route(&caller, &query, &route). */
#define CALL(service, name, request, reply, doc)                                                  \
    static inline bool ipc_##service##_##name(                                                    \
        const struct ipc_caller *caller, const struct msg_##request *in, struct msg_##reply *out) \
    {                                                                                             \
        return ipc_call(caller, &method_##service##_##name, in, out);                             \
    }
#include "proto/messages/all.def"

/* A number that differs for each run of the service, or 0 if it is not running. It is
 * also 0, with errno EMFILE, if this process has no descriptor left to find out. */
uint64_t ipc_instance(struct ipc *ipc, const char *service);
/* Marks the service as running until the returned descriptor is closed; -1 if it already is. */
int ipc_claim(struct ipc *ipc, const char *service, struct error *error);

/* The path of SERVICE.SUFFIX in the run folder, short enough for a Unix socket. The suffixes are
 * "calls", "events" and "fds". */
struct ipc_path {
    char path[SOCKET_PATH_SIZE]; /* "" on failure, and errno says why */
};
struct ipc_path ipc_path(struct ipc *ipc, const char *service, const char *suffix);
/* A ZeroMQ socket, bound there if `serve`, else connected. NULL on failure. */
void *ipc_socket(struct ipc *ipc, int type, bool serve, const char *service, const char *suffix,
                 struct error *error);

/* Encodes `body` (NULL for none) into the envelope, and appends that to `out`. */
void ipc_seal(struct msg_envelope envelope, const struct schema *schema, const void *body,
              struct buffer *out);
bool ipc_unseal(struct blob bytes, struct msg_envelope *envelope, struct arena *arena,
                struct error *error);
/* Takes one whole message, if one waits, and copies its first and last frames into `arena`. */
bool ipc_receive(void *socket, struct blob *first, struct blob *last, struct arena *arena);
