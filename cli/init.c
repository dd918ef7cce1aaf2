#include "cli/init.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/node/identity.h"
#include "proto/card.h"
#include "proto/jsonform.h"

#define FIRST_CONFIG                                                                            \
    "; Fourwire's settings; see `man fourwire.conf`. A line that starts with ; is a comment.\n" \
    "\n"                                                                                        \
    "[node]\n"                                                                                  \
    "name = %s\n"                                                                               \
    "; port = 5201            ; advertised to peers\n"                                          \
    "; encrypt = auto         ; always: TLS on a Thunderbolt cable and a tailnet too\n"         \
    "; inbox = ~/Incoming     ; another folder for what peers send; it must exist\n"            \
    "; log_level = info       ; error, warn, info or debug\n"                                   \
    "; retry = 10m            ; how long a job waits when every wire is gone\n"                 \
    "; keep_partials = 7d     ; how long an interrupted file is kept for resuming\n"            \
    "; keep_trash = 30d       ; how long a file that a peer replaced is kept\n"                 \
    "; ticket_lifetime = 1h\n"                                                                  \
    "\n"                                                                                        \
    "[links]\n"                                                                                 \
    "; Only where `fourwire links` is wrong. An interface, glob or subnet, and one of\n"        \
    "; thunderbolt (files travel unencrypted), ethernet, wifi, tailnet or ignore.\n"            \
    "; eth1 = thunderbolt\n"                                                                    \
    "\n"                                                                                        \
    "[mesh]\n"                                                                                  \
    "; Tunnels between paired nodes, for when they share no wire.\n"                            \
    "; `fourwire mesh up` turns it on.\n"                                                       \
    "; enabled = true\n"                                                                        \
    "; endpoint = home.example.net:13000   ; where others reach this node from outside\n"       \
    "\n"                                                                                        \
    "[shares]\n"                                                                                \
    "; Folders that every paired peer may read.\n"                                              \
    "; footage = /srv/footage\n"                                                                \
    "\n"                                                                                        \
    "; [share backups]\n"                                                                       \
    "; path = /srv/backups\n"                                                                   \
    "; writable = yes\n"                                                                        \
    "; peers = desk, laptop   ; or none\n"

static bool is_missing(const char *path)
{
    return lstat(path, &(struct stat){0}) < 0 && errno == ENOENT;
}

/* Takes over `text`. */
static bool write_text(const char *path, char *text, struct error *error)
{
    bool ok = file_replace(path, text, strlen(text), 0644, error);
    free(text);
    return ok;
}

static bool make_files(const struct home *home, const struct config *config, const char *name,
                       bool *created, struct error *error)
{
    struct home_path name_file = home_file(home->data, CONFIG_NAME_FILE);
    *created = is_missing(home_file(home->data, HOME_KEY).path);
    if (!home_prepare(home, error) || !identity_create(home, error))
        return false;
    /* Only the mesh needs this key, and it reports any trouble with it. */
    identity_mesh_public_key(home, &(struct mesh_key_text){0}, &(struct error){0});
    if (name && is_missing(name_file.path) &&
        !write_text(name_file.path, memory_format("%s\n", name), error))
        return false;
    if (is_missing(home->config) &&
        !write_text(home->config, memory_format(FIRST_CONFIG, name ? name : config->name), error))
        return false;
    /* An inbox that the config names may be on a volume that is not mounted. */
    return strcmp(config->inbox, home->inbox) != 0 || file_make_folders(home->inbox, 0777, error);
}

bool init_node(const struct home *home, const char *name, bool *created, struct error *error)
{
    if (name && !card_check_name(name, error))
        return false;
    struct config *config = config_load(home, error);
    bool ok = config && make_files(home, config, name, created, error);
    config_release(config);
    return ok;
}

static void print_node(struct invocation *self, const struct config *config, const char *key,
                       bool created)
{
    if (self->json) {
        command_print_json(self,
                           json_pack("{ss ss so so sb}", "name", config->name, "tls_sha256", key,
                                     "config", jsonform_string(self->home.config), "inbox",
                                     jsonform_string(config->inbox), "created", created));
        return;
    }
    printf(created ? "Made the node '%s'.\n" : "The node '%s' exists already; its key is kept.\n",
           config->name);
    printf("  config  %s\n", text_printable(&self->arena, self->home.config));
    printf("  inbox   %s\n", text_printable(&self->arena, config->inbox));
    if (created)
        puts("Start it with `fourwire up --detach`.");
}

static bool run_init(struct invocation *self)
{
    const char *name = command_value(self, "name");
    bool created;
    struct identity identity;
    if (!init_node(&self->home, name, &created, &self->error) ||
        !identity_load(&identity, &self->home, &self->error))
        return false;
    struct config *config = config_load(&self->home, &self->error);
    bool ok = config != NULL;
    if (ok)
        print_node(self, config, identity.tls_sha256, created);
    if (ok && name && strcmp(name, config->name) != 0)
        command_warn("the name stays '%s'; to change it, set `name = %s` under [node] in %s",
                     config->name, name, self->home.config);
    config_release(config);
    identity_free(&identity);
    return ok;
}

const struct command command_init = {
    .name = "init",
    .summary = "Make this node's key, config and inbox",
    .details = "It makes only what is missing, and never replaces a key or a config. `fourwire up` "
               "does the same if needed, with the machine's host name.",
    .examples = "fourwire init --name desk",
    .options =
        (const struct command_option[]){
            {.name = "name", .value = "NAME", .help = "What peers will call this node"}, {0}},
    .run = run_init,
};
