/* Discovery knows this node's links and its peers' endpoints, and publishes every change.
 * docs/wires.md has the rules. */
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/discovery/announce.h"
#include "services/discovery/cache.h"
#include "services/discovery/contacts.h"
#include "services/discovery/join.h"
#include "services/discovery/view.h"

/* The kernel may hold back the event for a lost carrier for up to a second. */
static void on_state(void *state, struct call *call)
{
    struct discovery *self = state;
    view_scan(self);
    call_reply(call, &self->view);
}

static void on_refresh(void *state, struct call *call)
{
    view_scan(state);
    contacts_refresh(state, call);
}

static void on_join(void *state, struct call *call)
{
    join_begin(state, call);
}

static bool reload(void *state, struct error *error)
{
    bool ok = contacts_load(state, error);
    view_read_mesh_key(state);
    view_publish(state);
    view_scan(state);
    return ok;
}

static void stop(void *state)
{
    struct discovery *self = state;
    self->stopping = true;
    cache_flush(self);
    contacts_free(self);
    if (self->workqueue)
        workqueue_close(self->workqueue);
    if (self->writer)
        workqueue_close(self->writer);
    announce_close(self->announcer);
    view_close(self);
    identity_free(&self->identity);
    free(self);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct discovery *self = memory_zeroed(sizeof *self);
    self->daemon = daemon;
    self->watch = -1;
    self->announcer = announce_open(self);
    TAILQ_INIT(&self->contacts);
    if (identity_load(&self->identity, &daemon->home, error) &&
        (self->workqueue = workqueue_open(daemon->loop, "hello", DISCOVERY_WORKQUEUE_MAX, error)) &&
        (self->writer = workqueue_open(daemon->loop, "cache", 1, error)) &&
        contacts_load(self, error)) {
        cache_load(self);
        if (view_open(self, error))
            return self;
    }
    stop(self);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {{&method_discovery_state, on_state},
                                              {&method_discovery_refresh, on_refresh},
                                              {&method_discovery_join, on_join},
                                              {0}};
    static const char *const writes[] = {CACHE_FILE, HOME_PEERS, HOME_PEERS_LOCK, HOME_MESH_KEY,
                                         NULL};
    static const struct needs needs = {.rights = SANDBOX_NETLINK, .files.writes = writes};
    static const struct service service = {
        .name = "discovery",
        .summary = "Watches this node's links and finds its peers' addresses.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .handlers = handlers,
        .needs = &needs};
    return daemon_main(argc, argv, &service);
}
