/* `id`, `peer add`, `peer remove`, `invite` and `join`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/place.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/node/identity.h"
#include "lib/node/links.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "proto/jsonform.h"

#define INVITATION_BYTES_MAX 8192
#define JOIN_TIMEOUT_MS 30000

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

/* Makes a change to the peers hold in the services, if any run. */
static bool announce(struct invocation *self)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller))
        return self->error.fault == FAULT_DOWN;
    return stack_reload(self->ipc, NULL, &self->error) ||
           error_wrap(&self->error, "the change is saved");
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

static bool run_peer_add(struct invocation *self)
{
    struct msg_peer peer;
    struct peers peers;
    if (!card_parse(self->arguments.items[0], &peer, &self->arena, &self->error) ||
        !refuse_own_card(self, &peer) || !may_change_peers(self) ||
        !peers_load(&self->home, &peers, &self->arena, &self->error))
        return false;
    const struct msg_peer *known = peers_by_key(&peers, peer.tls_sha256);
    if (command_flag(self, "name"))
        peer.name = command_value(self, "name");
    else if (known)
        peer.name = known->name;
    struct error claim;
    if (!peers_vet_card(&peers, &peer, &claim))
        command_warn("%s", claim.text);
    if (!peers_add(&self->home, &peer, &self->error) || !announce(self))
        return false;
    if (self->json)
        command_print_message(self, schema_peer(), &peer);
    else if (known)
        printf("Updated %s.\n", peer.name);
    else
        printf("Added %s. Files can move once it has this node's card (`fourwire id`) too.\n",
               peer.name);
    return true;
}

/* Shares go by name, so the next node to be paired under this one would be let in. */
static void warn_of_shares(const struct home *home, const char *name)
{
    struct error ignored;
    struct config *config = config_load(home, &ignored);
    for (size_t i = 0; config && i < config->share_count; i++) {
        const struct config_share *share = &config->shares[i];
        if (share->peers.count && config_share_admits(share, name))
            command_warn("[share %s] in the config still lists '%s'; take it out, or the next peer "
                         "with that name gets in",
                         share->name, name);
    }
    config_release(config);
}

static bool run_peer_remove(struct invocation *self)
{
    struct msg_peer_name name;
    if (!place_peer(self, self->arguments.items[0], &name.peer) || !may_change_peers(self) ||
        !peers_remove(&self->home, name.peer, &self->error) || !announce(self))
        return false;
    warn_of_shares(&self->home, name.peer);
    if (self->json)
        command_print_message(self, schema_peer_name(), &name);
    else
        printf("Removed %s.\n", name.peer);
    return true;
}

static bool run_invite(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_invitation invitation;
    if (!command_caller(self, &caller) || !ipc_gateway_invite(&caller, NULL, &invitation))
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
    if (!read_invitation(self, text, &peer) || !refuse_own_card(self, &peer) ||
        !command_caller(self, &caller))
        return false;
    caller.timeout_ms = JOIN_TIMEOUT_MS;
    if (!ipc_discovery_join(&caller, &(struct msg_invitation){text}, &peer))
        return false;
    if (self->json)
        command_print_message(self, schema_peer(), &peer);
    else
        printf("Paired with %s. Try `fourwire send FILE %s:`\n", peer.name, peer.name);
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
            {.name = "name", .value = "NAME", .help = "Call it this, not what the card says"}, {0}},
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
               "whoever uses it first, so keep it private. Both nodes must be up.",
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
    .run = run_join,
};
