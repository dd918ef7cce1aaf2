/* `links` and `peers`: what discovery knows, or with the stack down what it would start from. */

#include <string.h>

#include "cli/command.h"
#include "cli/table.h"
#include "lib/config/config.h"
#include "lib/node/links.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "proto/jsonform.h"

#define KEY_DIGITS_SHOWN 16

static bool ask_discovery(struct invocation *self, struct msg_view *view)
{
    struct ipc_caller caller;
    *view = (struct msg_view){0};
    return command_caller(self, &caller) && ipc_discovery_state(&caller, NULL, view);
}

static bool find_links(struct invocation *self, struct msg_view *view)
{
    struct links links = {0};
    struct config *config = config_load(&self->home, &self->error);
    bool ok = config && links_list(config, &links, &self->arena, &self->error);
    config_release(config);
    view->links.items = links.items;
    view->links.count = links.count;
    return ok;
}

static bool load_peers(struct invocation *self, struct msg_view *view)
{
    struct peers peers;
    bool ok = peers_load(&self->home, &peers, &self->arena, &self->error);
    view->peers.items = peers.items;
    view->peers.count = peers.count;
    return ok;
}

static bool print_json_list(struct invocation *self, const struct msg_view *view, const char *key)
{
    json_t *json = jsonform_encode(schema_view(), view, false);
    command_print_json(self, json_pack("{sO}", key, json_object_get(json, key)));
    json_decref(json);
    return true;
}

static bool run_links(struct invocation *self)
{
    struct msg_view view;
    if (!ask_discovery(self, &view) && !find_links(self, &view))
        return false;
    if (self->json)
        return print_json_list(self, &view, "links");
    struct table table = {.arena = &self->arena};
    table_add(&table, "INTERFACE", "KIND", "STATE", "ADDRESSES", "WHY");
    for (size_t i = 0; i < view.links.count; i++) {
        const struct msg_link *link = &view.links.items[i];
        table_add(&table, link->interface, link->kind, link->up ? "up" : "down",
                  link->addresses.count ? link->addresses.items[0] : "-", link->why);
        for (size_t j = 1; j < link->addresses.count; j++)
            table_add(&table, "", "", "", link->addresses.items[j]);
    }
    table_print(&table, stdout);
    return true;
}

static const char *standing(const struct peers *peers, const struct msg_peer *peer,
                            struct arena *arena)
{
    const struct msg_peer *introducer = peers_by_key(peers, peer->introduced_by);
    return introducer         ? arena_format(arena, "introduced by %s", introducer->name)
           : peer->introducer ? "introducer"
                              : "directly";
}

static void add_peer(struct table *table, const struct peers *peers, const struct msg_peer *peer)
{
    const char *key = arena_format(table->arena, "%.*s", KEY_DIGITS_SHOWN, peer->tls_sha256);
    const char *port = arena_format(table->arena, "%u", (unsigned)peer->port);
    const char *paired = standing(peers, peer, table->arena);
    struct msg_endpoint first = {"-", "-", "-"};
    size_t shown = !*peer->at && peer->endpoints.count;
    if (*peer->at)
        first = (struct msg_endpoint){peer->at, "-", "--at"};
    else if (shown)
        first = peer->endpoints.items[0];
    table_add(table, peer->name, key, port, first.link, first.address, first.source, paired);
    for (size_t i = shown; i < peer->endpoints.count; i++) {
        const struct msg_endpoint *endpoint = &peer->endpoints.items[i];
        if (strcmp(endpoint->source, CARD_SOURCE_AT) != 0)
            table_add(table, "", "", "", endpoint->link, endpoint->address, endpoint->source);
    }
}

static bool run_peers(struct invocation *self)
{
    bool names = command_flag(self, "names");
    struct msg_view view = {0};
    /* The file has every name, so a script that wants only those waits for no service. */
    if ((names || !ask_discovery(self, &view)) && !load_peers(self, &view))
        return false;
    if (self->json)
        return print_json_list(self, &view, "peers");
    struct table table = {.arena = &self->arena};
    if (!names)
        table_add(&table, "NAME", "KEY", "PORT", "LINK", "ADDRESS", "SOURCE", "PAIRED");
    for (size_t i = 0; i < view.peers.count; i++) {
        if (names)
            table_add(&table, view.peers.items[i].name);
        else
            add_peer(&table, &(struct peers){view.peers.items, view.peers.count},
                     &view.peers.items[i]);
    }
    if (names || view.peers.count)
        table_print(&table, stdout);
    else
        puts(
            "No peers yet. Run `fourwire invite` on one machine and `fourwire join` on the other.");
    return true;
}

const struct command command_links = {
    .name = "links",
    .summary = "Show this machine's links, and why each has its kind",
    .details =
        "Links of the kinds ignore and unknown are neither advertised nor served. [links] in "
        "the config sets a kind.",
    .run = run_links,
};

const struct command command_peers = {
    .name = "peers",
    .summary = "Show the paired nodes and their addresses",
    .details = "It sends nothing; `fourwire route PEER` shows which addresses answer.",
    .options =
        (const struct command_option[]){{.name = "names", .help = "Print only the names"}, {0}},
    .run = run_peers,
};
