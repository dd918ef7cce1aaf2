#include "services/gateway/control_api.h"

#include <openssl/crypto.h>
#include <string.h>

#include "lib/daemon/stack.h"
#include "lib/net/control.h"
#include "lib/node/introductions.h"
#include "lib/os/machine.h"
#include "proto/jsonform.h"

void control_api_health(struct request *request)
{
    const struct connection *connection = request->connection;
    struct paired_peer peer;
    /* It may have been introduced a moment ago. */
    if (*connection->key && !connection->admission.is_public && !request_peer(request, NULL))
        gateway_ask_introducers(request->gateway);
    bool paired = request_peer(request, &peer);
    bool plain = gateway_moves_plain(request->gateway, &connection->admission, &connection->info,
                                     paired ? &peer : NULL);
    request_answer(
        request, schema_health(),
        &(struct msg_health){CONTROL_VERSION, connection->admission.class, plain, paired});
}

static void refuse_unknown_client(struct request *request)
{
    request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_NOT_PAIRED,
                   *request->connection->key
                       ? "the caller's key is not paired with this node; run `fourwire peer add` "
                         "here, with the caller's card"
                       : "this needs TLS and the certificate of a paired node");
}

/* `cards` is NULL unless the caller asked for introductions. */
static void answer_with_hello(struct request *request, const struct strings *cards)
{
    struct msg_peer self = gateway_describe(request->gateway, &request->arena);
    struct msg_hello hello = {.version = CONTROL_VERSION,
                              .name = self.name,
                              .port = self.port,
                              .endpoints = {self.endpoints.items, self.endpoints.count},
                              .mesh_key = self.mesh_key,
                              .mesh_port = self.mesh_port,
                              .mesh_tcp_port = self.mesh_tcp_port,
                              .mesh_endpoint = self.mesh_endpoint,
                              .introduces = cards != NULL,
                              .cards = cards ? *cards : (struct strings){0}};
    request_answer(request, schema_hello(), &hello);
}

static bool has_argument(struct request *request, const char *name)
{
    return MHD_lookup_connection_value_n(request->http, MHD_GET_ARGUMENT_KIND, name, strlen(name),
                                         NULL, NULL) == MHD_YES;
}

static bool set_trust(const void *context, struct peers *peers, struct arena *arena,
                      struct error *error)
{
    (void)arena;
    (void)error;
    const struct msg_peer *said = context, *known = peers_by_key(peers, said->tls_sha256);
    if (known)
        peers->items[known - peers->items].trusts_us = said->trusts_us;
    return true;
}

/* Each hello says whether its caller trusts this node as an introducer. Gives the peers as they are
 * then, from the file: the view may be behind it. */
static bool note_trust(struct request *request, bool trusts, struct peers *peers,
                       struct error *error)
{
    const struct daemon *daemon = request->gateway->daemon;
    struct msg_peer said = {.tls_sha256 = request->connection->key, .trusts_us = trusts};
    if (!peers_load(&daemon->home, peers, &request->arena, error))
        return false;
    const struct msg_peer *known = peers_by_key(peers, said.tls_sha256);
    if (!known || known->trusts_us == trusts)
        return true;
    struct ipc_caller discovery = {daemon->ipc, &request->arena, error, .service = "discovery"};
    if (!peers_change(&daemon->home, set_trust, &said, &(bool){0}, error))
        return false;
    if (!ipc_any_reload(&discovery, NULL, NULL))
        log_warn("%s", error->text);
    return peers_load(&daemon->home, peers, &request->arena, error);
}

void control_api_hello(struct request *request)
{
    struct gateway *gateway = request->gateway;
    struct peers peers;
    struct error error;
    bool trusts = has_argument(request, "introduce");
    if (!request_peer(request, NULL)) {
        refuse_unknown_client(request);
        return;
    }
    if (!note_trust(request, trusts, &peers, &error)) {
        log_warn("%s", error.text);
        peers.count = 0;
    }
    const struct msg_peer *caller = peers_by_key(&peers, request->connection->key);
    if (caller && caller->introducer && has_argument(request, "news"))
        gateway_ask_introducers(gateway);
    if (!caller || !trusts) {
        answer_with_hello(request, NULL);
        return;
    }
    pthread_mutex_lock(&gateway->lock);
    struct peers view = {gateway->view.peers.items, gateway->view.peers.count};
    struct strings cards = introductions_offer(&peers, &view, caller, &request->arena);
    pthread_mutex_unlock(&gateway->lock);
    answer_with_hello(request, &cards);
}

void control_api_ticket(struct request *request)
{
    struct paired_peer peer;
    uint8_t key[TICKET_MAC_SIZE];
    if (!ticket_keys_find(request->gateway->ticket_keys, request->connection->key, &peer, key)) {
        refuse_unknown_client(request);
        return;
    }
    uint64_t lifetime = gateway_ticket_lifetime(request->gateway);
    struct msg_claims claims = {.tls_sha256 = peer.tls_sha256,
                                .may_read = true,
                                .may_write = true,
                                .expires = (uint64_t)machine_uptime_ms() + lifetime * 1000};
    struct ticket ticket;
    ticket_mint(&ticket, &claims, key);
    struct ticket_text text = ticket_format(&ticket);
    log_debug("gave %s a ticket", peer.name);
    request_answer(request, schema_grant(), &(struct msg_grant){text.text, lifetime});
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(&ticket, sizeof ticket);
    OPENSSL_cleanse(&text, sizeof text);
}

static bool read_join(struct request *request, struct msg_join *join, struct msg_peer *peer)
{
    struct error error;
    const char *key = request->connection->key;
    if (!*key)
        return request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_INVITATION,
                              "joining needs TLS and a client certificate");
    /* The parser's own words could quote the secret. */
    if (!jsonform_parse(schema_join(), request->body.data, request->body.size, join,
                        &request->arena, &error))
        return request_refuse(request, MHD_HTTP_BAD_REQUEST, REFUSAL_BAD_REQUEST,
                              "the body must be a JSON object with `secret` and `card`");
    if (!card_parse(join->card, peer, &request->arena, &error))
        return request_refuse(request, MHD_HTTP_BAD_REQUEST, REFUSAL_BAD_REQUEST, error.text);
    peer->at = ""; /* only this node's owner names a place to dial */
    if (strcmp(peer->tls_sha256, key) != 0)
        return request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_INVITATION,
                              "the card is not that of the client certificate");
    if (strcmp(key, request->gateway->identity.tls_sha256) == 0)
        return request_fail(request, MHD_HTTP_CONFLICT,
                            "a node cannot join itself; run `fourwire join` on the other machine");
    return true;
}

/* Shares and policies go by our name for a peer. So a joiner that the inviter did not name keeps
 * the name it has here, or gets its own, with a number after it if the config lists that. */
static bool name_joiner(struct request *request, const char *chosen, struct msg_peer *peer,
                        struct error *error)
{
    const struct home *home = &request->gateway->daemon->home;
    struct arena *arena = &request->arena;
    struct paired_peer known;
    if (*chosen || request_peer(request, &known)) {
        peer->name = arena_text(arena, *chosen ? chosen : known.name);
        return true;
    }
    /* From the file, as pairing makes every service read that again. */
    struct peers peers;
    struct config *config =
        peers_load(home, &peers, arena, error) ? config_load(home, error) : NULL;
    if (!config)
        return false;
    const char *own = peer->name, *section = config_granted_to(config, own, arena);
    if (section && !peers_by_name(&peers, own)) {
        peer->name = peers_free_name(config, &peers, own, arena);
        log_warn(
            "a joiner calls itself %s, which %s lists, so it is named %s; if it is that machine, "
            "pair again with `fourwire invite --name %s`",
            own, section, peer->name, own);
    }
    config_release(config);
    return true;
}

/* An invitation that did not pair anyone stays good, so that the cause can be mended. */
static bool spend_invitation(struct request *request, const char *secret, struct msg_peer *peer)
{
    struct gateway *gateway = request->gateway;
    struct invite invite;
    struct error error;
    pthread_mutex_lock(&gateway->lock);
    bool valid = invites_take(&gateway->invites, secret, machine_uptime_ms(), &invite);
    pthread_mutex_unlock(&gateway->lock);
    if (!valid)
        return request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_INVITATION,
                              "the invitation is used, expired or unknown; make a new one with "
                              "`fourwire invite`");
    if (name_joiner(request, invite.name, peer, &error) &&
        peers_add(&gateway->daemon->home, peer, PEERS_AS_BEFORE, &error))
        return true;
    pthread_mutex_lock(&gateway->lock);
    invites_add(&gateway->invites, &invite);
    pthread_mutex_unlock(&gateway->lock);
    log_warn("%s could not join: %s", peer->name, error.text);
    return request_fail(
        request, error.fault == FAULT_USAGE ? MHD_HTTP_CONFLICT : MHD_HTTP_INTERNAL_SERVER_ERROR,
        arena_format(&request->arena, "at the inviting node: %s", error.text));
}

void control_api_join(struct request *request)
{
    struct gateway *gateway = request->gateway;
    struct msg_join join;
    struct msg_peer peer;
    struct error error;
    if (!read_join(request, &join, &peer) || !spend_invitation(request, join.secret, &peer))
        return;
    log_info("paired with %s (%s), which joined from %s", peer.name, peer.tls_sha256,
             address_format(&request->connection->info.remote).text);
    if (!ticket_keys_reload(gateway->ticket_keys, &error) ||
        !stack_reload(gateway->daemon->ipc, "gateway", &error))
        log_warn("not every service knows of %s yet: %s", peer.name, error.text);
    answer_with_hello(request, NULL);
}
