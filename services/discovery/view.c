#include "services/discovery/view.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/links.h"
#include "proto/card.h"
#include "proto/codec.h"
#include "services/discovery/announce.h"
#include "services/discovery/contacts.h"

void view_publish(struct discovery *self)
{
    struct msg_view *view = &self->view;
    view->peers.count = 0;
    for (const struct contact *each = TAILQ_FIRST(&self->contacts); each;
         each = TAILQ_NEXT(each, link))
        view->peers.items[view->peers.count++] = each->peer;
    struct msg_view content = *view;
    struct buffer encoded = {0};
    content.serial = 0;
    codec_encode(schema_view(), &content, &encoded);
    if (encoded.size != self->published.size ||
        memcmp(encoded.data, self->published.data, encoded.size) != 0) {
        view->serial = (uint64_t)clock_ns();
        events_publish(self->daemon->events, &event_discovery_view, view);
    }
    buffer_free(&self->published);
    self->published = encoded;
}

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
    view_publish(self);
    announce_follow_links(self->announcer);
    return true;
}

static void on_change(void *context)
{
    struct discovery *self = context;
    links_watch_clear(self->watch);
    view_scan(self);
}

void view_scan(struct discovery *self)
{
    struct error error;
    if (scan(self, &error))
        return;
    log_warn("%s", error.text);
    loop_after(self->daemon->loop, VIEW_RETRY_MS, on_change, self);
}

void view_read_mesh_key(struct discovery *self)
{
    struct error error;
    if (!identity_mesh_public_key(&self->daemon->home, &self->mesh_key, &error))
        log_warn("peers will not learn this node's mesh key: %s", error.text);
    self->view.mesh_key = self->mesh_key.text;
}

bool view_open(struct discovery *self, struct error *error)
{
    view_read_mesh_key(self);
    self->view.peers.items = memory_resize(NULL, LIMIT_PEERS, sizeof(struct msg_peer));
    self->watch = links_watch_open(error);
    if (self->watch < 0)
        return false;
    loop_watch(self->daemon->loop, self->watch, on_change, self);
    return scan(self, error);
}

void view_close(struct discovery *self)
{
    loop_cancel(self->daemon->loop, on_change, self);
    if (self->watch >= 0) {
        loop_unwatch(self->daemon->loop, self->watch);
        close(self->watch);
    }
    free(self->view.peers.items);
    buffer_free(&self->published);
    arena_free(&self->links_arena);
}
