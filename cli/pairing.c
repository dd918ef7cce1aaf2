/* `id`, `peer add`, `peer remove`, `invite` and `join`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/location.h"
#include "cli/program.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/net/control.h"
#include "lib/node/identity.h"
#include "lib/node/links.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "proto/jsonform.h"
#include "proto/overlay.h"

#define INVITATION_BYTES_MAX 8192
#define JOIN_TIMEOUT_MS 60000
#define JOIN_RETRY_MS 500

static bool own_key(struct invocation *self, const char **tls_sha256)
{
    struct identity identity;
    if (!identity_load(&identity, &self->home, &self->error))
        return false;
    *tls_sha256 = arena_text(&self->arena, identity.tls_sha256);
    identity_free(&identity);
    return true;
}

static void add_mesh(struct invocation *self, const struct config *config, struct msg_peer *card)
{
    struct mesh_key_text key;
    struct error error;
    if (!identity_mesh_public_key(&self->home, &key, &error))
        command_warn("the card has no mesh key: %s", error.text);
    meshconfig_describe(&config->mesh, key.text, card, &self->arena);
}

static bool describe_self(struct invocation *self, struct msg_peer *out)
{
    const char *key;
    struct links links;
    struct config *config = config_load(&self->home, &self->error);
    bool ok =
        config && own_key(self, &key) && links_list(config, &links, &self->arena, &self->error);
    if (ok) {
        *out =
            card_describe(config->name, key, config->port, links.items, links.count, &self->arena);
        add_mesh(self, config, out);
    }
    config_release(config);
    return ok;
}

static bool run_id(struct invocation *self)
{
    struct msg_peer node;
    if (!describe_self(self, &node))
        return false;
    const char *card = card_format(&node, &self->arena);
    if (self->json) {
        json_t *json = jsonform_encode(schema_peer(), &node, false);
        json_object_set_new(json, "card", json_string(card));
        command_print_json(self, json);
    } else {
        puts(card);
    }
    if (!node.endpoints.count && !*node.mesh_endpoint)
        command_warn("the card has no address, as no usable link is up; see `fourwire links`");
    return true;
}

static bool refuse_own_card(struct invocation *self, const struct msg_peer *peer)
{
    const char *key;
    /* A node without a key yet has no card of its own. */
    return !own_key(self, &key) || strcmp(key, peer->tls_sha256) != 0 ||
           error_set(&self->error, FAULT_USAGE,
                     "that line is this node's own; it is for the other machine");
}

/* Written by another user, as under sudo, the peers would be closed to the node itself. */
static bool may_change_peers(struct invocation *self)
{
    return home_prepare(&self->home, &self->error);
}

/* The value of --name, or "". */
static bool chosen_name(struct invocation *self, const char **name)
{
    *name = command_flag(self, "name") ? command_value(self, "name") : "";
    return !command_flag(self, "name") || card_check_name(*name, &self->error);
}

/* Waits for the introducer's peers, so that the next command can name them. */
static void show_introduced(struct invocation *self, const struct msg_peer *introducer)
{
    struct ipc_caller caller;
    struct peers peers;
    if (!command_caller(self, &caller) || !ipc_discovery_introductions(&caller, NULL, NULL) ||
        self->json || !peers_load(&self->home, &peers, &self->arena, &self->error))
        return;
    for (size_t i = 0; i < peers.count; i++) {
        if (strcmp(peers.items[i].introduced_by, introducer->tls_sha256) == 0)
            printf("%s introduced %s.\n", introducer->name, peers.items[i].name);
    }
}

static bool run_peer_add(struct invocation *self)
{
    struct msg_peer peer;
    struct peers peers;
    const char *name, *section, *at = command_value(self, "at");
    enum peers_trust trust = command_flag(self, "no-introducer") ? PEERS_NO_INTRODUCER
                             : command_flag(self, "introducer")  ? PEERS_INTRODUCER
                                                                 : PEERS_AS_BEFORE;
    if (!chosen_name(self, &name) ||
        !card_parse(self->arguments.items[0], &peer, &self->arena, &self->error) ||
        !refuse_own_card(self, &peer) || !may_change_peers(self) ||
        (at && !card_set_at(&peer, at, &self->arena, &self->error)) ||
        !peers_load(&self->home, &peers, &self->arena, &self->error) ||
        !peers_name_card(&self->home, &peers, name, &peer, &section, &self->arena, &self->error))
        return false;
    /* Unlike a joiner, a card is one key that the user picked, with its name in plain sight. */
    if (section && peers_name_was_anothers(&self->home, &peer))
        return peers_refuse_name(peer.name, section, &self->error);
    if (section)
        command_warn("%s in the config lists '%s', and so applies to this peer", section,
                     peer.name);
    const struct msg_peer *known = peers_by_key(&peers, peer.tls_sha256);
    struct error claim;
    if (!peers_vet_card(&peers, &peer, &claim))
        command_warn("%s", claim.text);
    if (!peers_add(&self->home, &peer, trust, &self->error) || !command_reload_services(self))
        return false;
    peer.introducer =
        trust == PEERS_INTRODUCER || (trust == PEERS_AS_BEFORE && known && known->introducer);
    if (self->json)
        command_print_message(self, schema_peer(), &peer);
    else if (known)
        printf("Updated %s.\n", peer.name);
    else
        printf("Added %s. Files can move once it has this node's card (`fourwire id`) too.\n",
               peer.name);
    if (trust == PEERS_INTRODUCER)
        show_introduced(self, &peer);
    return true;
}

static void warn_if_listed(struct invocation *self, const char *name)
{
    struct config *config = config_load(&self->home, &(struct error){0});
    const char *section = config ? config_granted_to(config, name, &self->arena) : NULL;
    if (section)
        command_warn("%s in the config still lists '%s'", section, name);
    config_release(config);
}

static bool run_peer_remove(struct invocation *self)
{
    struct msg_peer_name name;
    if (!location_peer(self, self->arguments.items[0], &name.peer) || !may_change_peers(self) ||
        !peers_remove(&self->home, name.peer, &self->error) || !command_reload_services(self))
        return false;
    warn_if_listed(self, name.peer);
    if (self->json)
        command_print_message(self, schema_peer_name(), &name);
    else
        printf("Removed %s.\n", name.peer);
    return true;
}

static bool check_place(struct invocation *self, const char *at)
{
    const char *host;
    struct address address;
    if (!hostport_parse(at, &host, &(uint16_t){0}, &self->arena, &self->error))
        return false;
    struct config *config = config_load(&self->home, &self->error);
    if (config && !config->is_public &&
        !(address_parse(host, &address) && address_is_private(&address)))
        command_warn("a caller from the internet is turned away until you set `public = yes` in "
                     "[node] and run `fourwire reload`");
    config_release(config);
    return config != NULL;
}

static bool run_invite(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_invitation invitation;
    struct msg_invite request = {.at = command_value(self, "at")};
    if (request.at && !check_place(self, request.at))
        return false;
    if (!chosen_name(self, &request.name) || !program_start_node(self) ||
        !command_caller(self, &caller) || !ipc_gateway_invite(&caller, &request, &invitation))
        return false;
    if (self->json) {
        command_print_message(self, schema_invitation(), &invitation);
        return true;
    }
    if (isatty(STDOUT_FILENO))
        fputs("Run `fourwire join` on the other machine soon, and paste this line. It works once,\n"
              "for whoever has it first, so keep it private.\n\n",
              stderr);
    puts(invitation.invitation);
    return true;
}

/* Reads until the invitation is whole, since it may have been wrapped and the input may stay open.
 * A person at a terminal gets the verdict on the first line. */
static bool read_invitation(struct invocation *self, char text[INVITATION_BYTES_MAX],
                            struct msg_peer *inviter)
{
    bool terminal = isatty(STDIN_FILENO);
    if (terminal)
        fputs("Paste the line that `fourwire invite` printed on the other machine:\n", stderr);
    error_set(&self->error, FAULT_USAGE,
              "no invitation on standard input; `fourwire invite` on the other machine prints one");
    size_t used = 0;
    for (int byte = 0; byte != EOF && used < INVITATION_BYTES_MAX - 1;) {
        byte = getchar();
        if (byte != EOF)
            text[used++] = (char)byte;
        if ((byte != EOF && byte != '\n') || !text[strspn(text, " \t\r\n")])
            continue;
        const char *secret;
        if (card_parse_invitation(text, inviter, &secret, &self->arena, &self->error))
            return true;
        if (terminal)
            break;
    }
    return false;
}

static bool run_join(struct invocation *self)
{
    if (self->arguments.count)
        return error_set(&self->error, FAULT_USAGE,
                         "give the invitation on standard input, where other users cannot see it: "
                         "run `fourwire join` and paste it");
    char text[INVITATION_BYTES_MAX] = "";
    struct ipc_caller caller;
    struct msg_peer peer;
    struct msg_join_request request = {.invitation = text,
                                       .introducer = command_flag(self, "introducer")};
    if (!chosen_name(self, &request.name) || !read_invitation(self, text, &peer) ||
        !program_start_node(self) || !refuse_own_card(self, &peer) ||
        !command_caller(self, &caller))
        return false;
    caller.timeout_ms = JOIN_TIMEOUT_MS;
    int64_t deadline = clock_ms() + CONTROL_PATIENCE_MS;
    for (bool first = true; !ipc_discovery_join(&caller, &request, &peer); first = false) {
        if (self->error.fault != FAULT_UNREACHABLE || clock_ms() >= deadline)
            return false;
        if (first && !self->json)
            command_warn("no answer yet; trying for %d s", CONTROL_PATIENCE_MS / 1000);
        clock_sleep_ms(JOIN_RETRY_MS);
    }
    if (self->json)
        command_print_message(self, schema_peer(), &peer);
    else
        printf("Paired with %s. Try `fourwire send FILE %s:`\n", peer.name, peer.name);
    if (request.introducer)
        show_introduced(self, &peer);
    return true;
}

const struct command command_id = {
    .name = "id",
    .summary = "Print this node's card, for `peer add` on another",
    .details = "A card is one line with the node's name, the fingerprint of its key, its port and "
               "its current addresses. It holds no secret.",
    .examples = "ssh nas fourwire peer add \"$(fourwire id)\"",
    .run = run_id,
};

const struct command command_peer_add = {
    .name = "peer add",
    .arguments = "CARD",
    .summary = "Trust the node that a card describes",
    .details = "Each of two nodes must add the other's card. A card of a node that is already "
               "paired updates its port and addresses, and with --name renames it.",
    .examples = "fourwire peer add \"$(ssh nas fourwire id)\"",
    .least = 1,
    .most = 1,
    .options =
        (const struct command_option[]){
            {.name = "name", .value = "NAME", .help = "Call it this, not what the card says"},
            {.name = "at",
             .value = "HOST[:PORT]",
             .help = "Also reach it at this address or DNS name, which may be public"},
            {.name = "introducer",
             .help = "Trust it to introduce its other peers that trust it so"},
            {.name = "no-introducer", .help = "End that trust; the peers that it introduced go"},
            {0}},
    .run = run_peer_add,
};

const struct command command_peer_remove = {
    .name = "peer remove",
    .arguments = "NAME",
    .summary = "Stop trusting a peer, and end its running jobs",
    .least = 1,
    .most = 1,
    .offer = OFFER_PEERS,
    .run = run_peer_remove,
};

const struct command command_invite = {
    .name = "invite",
    .summary = "Print an invitation, for `join` on another machine",
    .details = "An invitation pairs both ways in one step. It is short-lived and works once, for "
               "whoever uses it first, so keep it private. A node that is down is started. The "
               "joiner gets "
               "a name that a share or policy lists only through --name.",
    .options =
        (const struct command_option[]){
            {.name = "name", .value = "NAME", .help = "Call the node that joins this"},
            {.name = "at",
             .value = "HOST[:PORT]",
             .help = "The joiner reaches this node at this address or DNS name"},
            {0}},
    .examples = "ssh nas fourwire invite | fourwire join",
    .run = run_invite,
};

const struct command command_join = {
    .name = "join",
    .summary = "Pair with the node that made an invitation",
    .details = "The invitation is read from standard input, which keeps it out of the shell's "
               "history and the list of processes.",
    .examples = "ssh nas fourwire invite | fourwire join",
    .most = COMMAND_ANY,
    .options =
        (const struct command_option[]){
            {.name = "name", .value = "NAME", .help = "Call the inviting node this"},
            {.name = "introducer",
             .help = "Trust it to introduce its other peers that trust it so"},
            {0}},
    .run = run_join,
};
