/* Discovery knows this node's links and its peers' endpoints, and publishes every change.
 * docs/wires.md has the rules. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/node/links.h"
#include "proto/card.h"
#include "services/discovery/announce.h"
#include "services/discovery/join.h"
#include "services/discovery/peer_cache.h"
#include "services/discovery/peer_table.h"

#define VIEW_RETRY_MS 1000 /* after the links could not be read */

static const struct msg_link *find_in_use(const struct links *links, const struct msg_link *like)
{
    for (size_t i = 0; i < links->count; i++) {
        const struct msg_link *link = &links->items[i];
        if (link->index == like->index && link->up && strcmp(link->kind, like->kind) == 0)
            return link;
    }
    return NULL;
}

/* Logs each link that is in use in `these` and not in `those`. */
static void log_difference(const struct links *these, const struct links *those, bool came)
{
    for (size_t i = 0; i < these->count; i++) {
        const struct msg_link *link = &these->items[i];
        if (!link->up || !wire_is_known(wire_parse(link->kind)) || find_in_use(those, link))
            continue;
        if (came)
            log_info("%s is up: %s (%s)", link->interface, link->kind, link->why);
        else
            log_info("%s is down or no longer %s", link->interface, link->kind);
    }
}

static bool scan(struct discovery *self, struct error *error)
{
    const struct config *config = self->daemon->config;
    struct arena arena = {0};
    struct links links, old = {self->view.links.items, self->view.links.count};
    if (!links_list(config, &links, &arena, error)) {
        arena_free(&arena);
        return false;
    }
    log_difference(&old, &links, false);
    log_difference(&links, &old, true);
    arena_free(&self->links_arena);
    self->card = card_describe(config->name, self->identity.tls_sha256, config->port, links.items,
                               links.count, &arena);
    meshconfig_describe(&config->mesh, self->mesh_key.text, &self->card, &arena);
    self->links_arena = arena;
    self->view.links.items = links.items;
    self->view.links.count = links.count;
    peer_table_publish(self);
    announce_follow_links(self->announcer);
    return true;
}

/* Reads the links again and publishes any change. On failure the old links stand. */
static void view_scan(struct discovery *self);

static void on_change(void *context)
{
    struct discovery *self = context;
    if (links_watch_clear(self->watch))
        view_scan(self);
}

static void retry_scan(void *context)
{
    view_scan(context);
}

static void view_scan(struct discovery *self)
{
    struct error error;
    if (scan(self, &error))
        return;
    log_warn("%s", error.text);
    loop_after(self->daemon->loop, VIEW_RETRY_MS, retry_scan, self);
}

static void view_read_mesh_key(struct discovery *self)
{
    struct error error;
    if (!identity_mesh_public_key(&self->daemon->home, &self->mesh_key, &error))
        log_warn("peers will not learn this node's mesh key: %s", error.text);
    self->view.mesh_key = self->mesh_key.text;
}

static bool view_open(struct discovery *self, struct error *error)
{
    view_read_mesh_key(self);
    self->view.peers.items = memory_resize(NULL, LIMIT_PEERS, sizeof(struct msg_peer));
    self->watch = links_watch_open(error);
    if (self->watch < 0)
        return false;
    loop_watch(self->daemon->loop, self->watch, on_change, self);
    return scan(self, error);
}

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
    peer_table_refresh(state, call);
}

static void on_introductions(void *state, struct call *call)
{
    peer_table_ask_introducers(state, call);
}

static void on_join(void *state, struct call *call)
{
    view_scan(state);
    join_begin(state, call);
}

static bool reload(void *state, struct error *error)
{
    bool ok = peer_table_load(state, error);
    view_read_mesh_key(state);
    peer_table_publish(state);
    view_scan(state);
    return ok;
}

static void stop(void *state)
{
    struct discovery *self = state;
    self->stopping = true;
    peer_cache_save(self);
    peer_table_free(self);
    if (self->workqueue)
        workqueue_close(self->workqueue);
    if (self->writer)
        workqueue_close(self->writer);
    announce_close(self->announcer);
    loop_cancel(self->daemon->loop, retry_scan, self);
    if (self->watch >= 0) {
        loop_unwatch(self->daemon->loop, self->watch);
        close(self->watch);
    }
    free(self->view.peers.items);
    buffer_free(&self->published);
    arena_free(&self->links_arena);
    identity_free(&self->identity);
    free(self);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct discovery *self = memory_zeroed(sizeof *self);
    self->daemon = daemon;
    self->watch = -1;
    self->announcer = announce_open(
        self, (struct announce_handlers){peer_table_hear_beacon, peer_table_hello_all});
    TAILQ_INIT(&self->peer_table);
    if (identity_load(&self->identity, &daemon->home, error) &&
        (self->workqueue = workqueue_open(daemon->loop, "hello", DISCOVERY_WORKQUEUE_MAX, error)) &&
        (self->writer = workqueue_open(daemon->loop, "cache", 1, error)) &&
        peer_table_load(self, error)) {
        peer_cache_load(self);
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
                                              {&method_discovery_introductions, on_introductions},
                                              {&method_discovery_join, on_join},
                                              {0}};
    static const char *const writes[] = {CACHE_FILE, HOME_PEERS, HOME_PEERS_LOCK, HOME_MESH_KEY,
                                         NULL};
    static const struct needs needs = {.rights = SANDBOX_NETLINK | SANDBOX_NAMES,
                                       .files.writes = writes};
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
