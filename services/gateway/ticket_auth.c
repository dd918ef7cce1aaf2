#include "services/gateway/ticket_auth.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "lib/os/machine.h"

/* A forger learns nothing from the answer about who is paired. */
static const char not_valid[] =
    "the ticket is not valid here: it is damaged, is another node's, is from before a reboot, or "
    "its holder is no longer paired; get a new one with `fourwire ticket`";

static bool refuse(struct request *request, const char *why)
{
    return request_refuse(request, MHD_HTTP_UNAUTHORIZED, REFUSAL_TICKET, why);
}

static const char *credentials(struct request *request, const char *scheme)
{
    const char *value = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    size_t length = strlen(scheme);
    if (strncasecmp(value, scheme, length) == 0 && value[length] == ' ')
        return value + length + strspn(value + length, " ");
    refuse(request,
           arena_format(&request->arena,
                        "this needs a ticket, in `Authorization: %s`; see `fourwire ticket`",
                        scheme));
    return NULL;
}

static bool find_holder(struct request *request, const struct ticket *ticket,
                        struct msg_claims *claims, uint8_t key[TICKET_MAC_SIZE])
{
    return ticket_claims(ticket, claims, &request->arena) &&
           ticket_keys_find(request->gateway->ticket_keys, claims->tls_sha256,
                            &request->rights.peer, key);
}

/* For claims that are known to be ours. */
static bool grant(struct request *request, const struct msg_claims *claims)
{
    const struct connection *connection = request->connection;
    if ((uint64_t)machine_uptime_ms() >= claims->expires)
        return refuse(request, "the ticket has expired; get a new one with `fourwire ticket`");
    if (!connection->ssl && !gateway_moves_plain(request->gateway, &connection->admission,
                                                 &connection->info, &request->rights.peer))
        return request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_NOT_ADVERTISED,
                              "the ticket's holder has not advertised the calling address as "
                              "Thunderbolt, so files need TLS here");
    request->rights.may_read = claims->may_read;
    request->rights.may_write = claims->may_write;
    return true;
}

bool ticket_auth_bearer(struct request *request)
{
    const char *text = credentials(request, TICKET_BEARER);
    if (!text)
        return false;
    struct ticket ticket;
    struct msg_claims claims;
    uint8_t key[TICKET_MAC_SIZE];
    bool genuine = ticket_parse(text, &ticket) && find_holder(request, &ticket, &claims, key) &&
                   ticket_is_genuine(&ticket, key);
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(&ticket, sizeof ticket);
    return genuine ? grant(request, &claims) : refuse(request, not_valid);
}

bool ticket_auth_stream(struct request *request)
{
    const char *text = credentials(request, TICKET_STREAM);
    if (!text)
        return false;
    struct ticket_exchange *exchange = &request->exchange;
    struct msg_claims claims;
    uint8_t key[TICKET_MAC_SIZE], proof[TICKET_MAC_SIZE];
    if (!ticket_parse_request(text, exchange, proof) ||
        !find_holder(request, &exchange->ticket, &claims, key))
        return refuse(request, not_valid);
    ticket_derive(&exchange->ticket, key);
    OPENSSL_cleanse(key, sizeof key);
    if (!request->connection->ssl) {
        exchange->address = request->connection->info.local;
        exchange->port = request->connection->info.port;
    }
    return ticket_is_proof(exchange, TICKET_STEP_REQUEST, proof) ? grant(request, &claims)
                                                                 : refuse(request, not_valid);
}
