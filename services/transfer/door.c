#include "services/transfer/door.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/handoff.h"
#include "lib/memory.h"
#include "services/transfer/acceptor.h"
#include "services/transfer/dialler/pilot.h"
#include "services/transfer/web/web.h"

#define PATIENCE_MS 5000
#define REST_MS 100

/* A connection that has not spoken, a job whose command has not attached, or the two tied. */
struct guest {
    LIST_ENTRY(guest) link;
    struct door *door;
    int connection;  /* or -1 */
    struct job *job; /* or NULL */
};

struct door {
    struct site *site;
    struct registry *registry;
    int listener;
    LIST_HEAD(, guest) guests;
    struct log_limit complaints;
};

static void dismiss(void *context)
{
    struct guest *guest = context;
    struct loop *loop = guest->door->site->loop;
    struct error error;
    loop_cancel(loop, dismiss, guest);
    if (guest->connection >= 0) {
        loop_unwatch(loop, guest->connection);
        close(guest->connection);
    }
    if (guest->job) {
        job_cancel(guest->job, "its command has ended");
        if (guest->connection < 0 && job_is_stopped(guest->job, &error))
            job_end(guest->job, &error);
        job_release(guest->job);
    }
    LIST_REMOVE(guest, link);
    free(guest);
}

static struct guest *admit(struct door *door, int connection, struct job *job)
{
    struct guest *guest = memory_zeroed(sizeof *guest);
    *guest = (struct guest){.door = door, .connection = connection, .job = job};
    LIST_INSERT_HEAD(&door->guests, guest, link);
    loop_after(door->site->loop, PATIENCE_MS, dismiss, guest);
    registry_trim(door->registry);
    return guest;
}

void door_expect(struct door *door, struct job *job)
{
    admit(door, -1, job_hold(job));
}

static bool attach(struct door *door, struct arrival *arrival, struct error *error)
{
    struct guest *guest;
    LIST_FOREACH (guest, &door->guests, link) {
        if (guest->job && guest->connection < 0 &&
            strcmp(guest->job->request.id, arrival->handoff.job) == 0)
            break;
    }
    if (!guest || guest->job->request.pipe != (arrival->fd >= 0))
        return error_set(error, FAULT_USAGE, "no job is waiting for that command");
    struct job *job = job_hold(guest->job);
    job->pipe = arrival->fd;
    if (!site_spawn(door->site, "job", pilot_run, job, error)) {
        job_release(job);
        return false;
    }
    /* The command says nothing more, so anything readable means that it has gone. */
    guest->connection = arrival->connection;
    loop_cancel(door->site->loop, dismiss, guest);
    loop_watch(door->site->loop, guest->connection, dismiss, guest);
    arrival->connection = arrival->fd = -1;
    arrival_free(arrival);
    return true;
}

/* On success the arrival is taken over. */
static bool direct(struct door *door, struct arrival *arrival, struct error *error)
{
    const char *kind = arrival->handoff.kind;
    if (strcmp(kind, "attach") == 0)
        return attach(door, arrival, error);
    bool stream = strcmp(kind, "stream") == 0 && arrival->fd >= 0;
    if (!stream && strcmp(kind, "put") != 0 && strcmp(kind, "get") != 0)
        return error_set(error, FAULT_USAGE, "'%s' is not a kind of handoff", kind);
    return site_spawn(door->site, "stream", stream ? acceptor_serve : web_serve, arrival, error);
}

static void on_first_message(void *context)
{
    struct guest *guest = context;
    struct door *door = guest->door;
    struct arrival *arrival = memory_zeroed(sizeof *arrival);
    *arrival = (struct arrival){
        .site = door->site, .registry = door->registry, .connection = -1, .fd = -1};
    struct error error;
    bool ok = handoff_receive(guest->connection, schema_handoff(), &arrival->handoff, &arrival->fd,
                              &arrival->arena, &error);
    if (!ok && error.number == EAGAIN) {
        arrival_free(arrival);
        return;
    }
    loop_unwatch(door->site->loop, guest->connection);
    arrival->connection = guest->connection;
    guest->connection = -1;
    dismiss(guest);
    if (!ok || !direct(door, arrival, &error)) {
        if (log_allow(&door->complaints))
            log_warn("refused a handoff: %s", error.text);
        arrival_free(arrival);
    }
}

static void on_connection(void *context);

static void listen_again(void *context)
{
    struct door *door = context;
    loop_watch(door->site->loop, door->listener, on_connection, door);
}

static void on_connection(void *context)
{
    struct door *door = context;
    struct loop *loop = door->site->loop;
    int connection = accept4(door->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        loop_watch(loop, connection, on_first_message, admit(door, connection, NULL));
    } else if (errno == EMFILE || errno == ENFILE) {
        loop_unwatch(loop, door->listener);
        loop_after(loop, REST_MS, listen_again, door);
    }
}

struct door *door_open(struct site *site, struct registry *registry, struct error *error)
{
    int listener = handoff_listen(site->ipc, error);
    if (listener < 0)
        return NULL;
    struct door *door = memory_zeroed(sizeof *door);
    *door = (struct door){.site = site, .registry = registry, .listener = listener};
    listen_again(door);
    return door;
}

void door_close(struct door *door)
{
    for (struct guest *guest = LIST_FIRST(&door->guests), *next; guest; guest = next) {
        next = LIST_NEXT(guest, link);
        dismiss(guest);
    }
    close(door->listener);
    free(door);
}
