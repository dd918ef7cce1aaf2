/* `share add`, `share remove` and `share list`. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/location.h"
#include "cli/table.h"
#include "lib/base/text.h"
#include "lib/config/share_edit.h"
#include "lib/node/peers.h"
#include "proto/jsonform.h"

static json_t *share_json(const struct config_share *share)
{
    json_t *peers = share->peers.count ? json_array() : json_null();
    for (size_t i = 0; i < share->peers.count; i++)
        json_array_append_new(peers, jsonform_string(share->peers.items[i]));
    return json_pack("{so so sb so}", "name", jsonform_string(share->name), "path",
                     jsonform_string(share->path), "writable", share->writable, "peers", peers);
}

static const char *audience(const struct config_share *share, struct arena *arena)
{
    const char *text = share->peers.count ? share->peers.items[0] : "every peer";
    for (size_t i = 1; i < share->peers.count; i++)
        text = arena_format(arena, "%s, %s", text, share->peers.items[i]);
    return text;
}

static bool read_peers(struct invocation *self, struct strings *out)
{
    struct strings lists = command_values(self, "peers");
    size_t most = 0;
    for (size_t i = 0; i < lists.count; i++)
        most += strlen(lists.items[i]);
    *out = (struct strings){arena_alloc(&self->arena, most * sizeof *out->items), 0};
    for (size_t i = 0; i < lists.count; i++) {
        char *list = arena_text(&self->arena, lists.items[i]);
        for (const char *name; (name = strsep(&list, ", \t"));) {
            if (*name)
                out->items[out->count++] = name;
        }
    }
    /* An empty variable in a script must not open the share to all. */
    return out->count || !lists.count ||
           error_set(&self->error, FAULT_USAGE,
                     "--peers names nobody; leave it out to allow every peer");
}

static void warn_of_unknown_peers(struct invocation *self, struct strings names)
{
    struct peers peers;
    if (!peers_load(&self->home, &peers, &self->arena, &(struct error){0}))
        return;
    for (size_t i = 0; i < names.count; i++) {
        if (strcasecmp(names.items[i], CONFIG_NOBODY) != 0 &&
            !peers_by_name(&peers, names.items[i]))
            command_warn("no peer is called '%s' yet; see `fourwire peers`", names.items[i]);
    }
}

static bool run_add(struct invocation *self)
{
    struct config_share share = {.name = self->arguments.items[0],
                                 .writable = command_flag(self, "writable")};
    const char *typed = self->arguments.items[1];
    char real[PATH_MAX];
    if (!read_peers(self, &share.peers) ||
        !location_absolute(typed, &share.path, &self->arena, &self->error))
        return false;
    if (*typed != '/' && realpath(share.path, real))
        share.path = real;
    if (!share_edit_add(&self->home, &share, &self->error) || !command_reload_services(self))
        return false;
    warn_of_unknown_peers(self, share.peers);
    if (self->json)
        command_print_json(self, json_pack("{sb so}", "ok", true, "share", share_json(&share)));
    else
        printf("Shared %s as '%s', for %s to %s.\n", text_printable(&self->arena, share.path),
               share.name, audience(&share, &self->arena),
               share.writable ? "read and write" : "read");
    return true;
}

static bool run_remove(struct invocation *self)
{
    const char *name = self->arguments.items[0];
    if (!share_edit_remove(&self->home, name, command_flag(self, "force"), &self->error) ||
        !command_reload_services(self))
        return false;
    if (self->json)
        command_print_json(self, json_pack("{sb}", "ok", true));
    else
        printf("Removed the share '%s'. Its files are untouched.\n",
               text_printable(&self->arena, name));
    return true;
}

static bool run_list(struct invocation *self)
{
    struct config *config = config_load(&self->home, &self->error);
    if (!config)
        return false;
    json_t *shares = json_array();
    struct table table = {.arena = &self->arena};
    table_add(&table, "NAME", "ACCESS", "PEERS", "PATH");
    for (size_t i = 0; i < config->share_count; i++) {
        const struct config_share *share = &config->shares[i];
        json_array_append_new(shares, share_json(share));
        table_add(&table, share->name, share->writable ? "read, write" : "read",
                  audience(share, &self->arena), share->path);
    }
    if (self->json)
        command_print_json(self, json_pack("{sb sO}", "ok", true, "shares", shares));
    else if (config->share_count)
        table_print(&table, stdout);
    else
        puts("Nothing is shared. `fourwire share add NAME PATH` shares a folder.");
    json_decref(shares);
    config_release(config);
    return true;
}

const struct command command_share_add = {
    .name = "share add",
    .arguments = "NAME PATH",
    .summary = "Let peers read a folder on this machine, or write in it",
    .details = "Adds the share to the config, and has a running node read that again.",
    .examples = "fourwire share add footage /srv/footage\n"
                "fourwire share add backups /srv/backups --writable --peers desk,laptop",
    .least = 2,
    .most = 2,
    .offer = OFFER_FOLDERS,
    .options =
        (const struct command_option[]){
            {.name = "writable", .help = "Let them write, move and remove files too"},
            {.name = "peers",
             .value = "A,B",
             .help = "Open it only to these peers, not to all",
             .offer = OFFER_PEERS},
            {0}},
    .run = run_add,
};

const struct command command_share_remove = {
    .name = "share remove",
    .arguments = "NAME",
    .summary = "Stop sharing a folder; its files stay",
    .least = 1,
    .most = 1,
    .options =
        (const struct command_option[]){
            {.name = "force",
             .help = "Even if another share would then serve its folder to more peers"},
            {0}},
    .run = run_remove,
};

const struct command command_share_list = {
    .name = "share list",
    .summary = "Show what this node shares, and with whom",
    .run = run_list,
};
