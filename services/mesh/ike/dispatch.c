#include "services/mesh/ike/dispatch.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/hybrid.h"
#include "services/mesh/ike/informational.h"
#include "services/mesh/ike/initiator.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/rekey_child.h"
#include "services/mesh/ike/rekey_ike.h"
#include "services/mesh/ike/responder.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

/* A malformed message ends its SA at both ends (RFC 7296 2.21.3). */
static void end_malformed(struct sa *sa, enum sa_state state)
{
    bool was_current = sa->state == SA_ESTABLISHED;
    if (sa->peer)
        sa_enter(sa, state, IKE_LINGER_MS);
    else
        sa->state = SA_CLOSED;
    if (was_current)
        session_end(sa->session, true, peer_state_explain(NOTIFY_INVALID_SYNTAX));
}

/* False if the request is malformed, which ends the SA. */
static bool answer_request(struct sa *sa, uint8_t exchange, const struct payloads *request,
                           struct payload_writer *response)
{
    if (sa->state == SA_HALF_OPEN) {
        responder_handle_auth(sa, request, response);
        return true;
    }
    if (exchange == EXCHANGE_INFORMATIONAL) {
        informational_respond(sa, request, response);
        return true;
    }
    if (exchange == EXCHANGE_FOLLOWUP)
        return rekey_ike_respond_followup(sa, request, response) != NOTIFY_INVALID_SYNTAX;
    if (exchange != EXCHANGE_CREATE_CHILD) {
        payloads_add_notify(response, NOTIFY_INVALID_SYNTAX);
        return false;
    }
    uint16_t error = request->rekey || request->tsi.next
                         ? rekey_child_respond(sa, request, response)
                         : rekey_ike_respond(sa, request, response);
    return error != NOTIFY_INVALID_SYNTAX;
}

/* `request` is NULL if it is malformed. */
static void handle_request(struct sa *sa, const struct header *header,
                           const struct tunnel_path *path, const struct payloads *request)
{
    struct payload_writer response = {0};
    bool fatal = true;
    if (!request) {
        payloads_add_notify(&response, NOTIFY_INVALID_SYNTAX);
    } else if (request->unsupported) {
        payloads_add_notify(&response, NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);
        payloads_add_number(&response, request->unsupported, 1);
        fatal = sa->state == SA_HALF_OPEN;
    } else {
        fatal = !answer_request(sa, header->exchange, request, &response);
    }
    exchange_respond(sa, header, path, &response);
    if (fatal)
        end_malformed(sa, SA_CLOSED);
}

static bool finish_request(struct sa *sa, const struct tunnel_path *path,
                           const struct request *request, const struct payloads *response)
{
    if (request->type == REQUEST_AUTH) {
        initiator_handle_auth(sa, path, request, response);
        return true;
    }
    if (response->error == NOTIFY_INVALID_SYNTAX)
        return false;
    if (request->type == REQUEST_DELETE_IKE)
        sa->state = SA_DEAD;
    if (sa->state != SA_ESTABLISHED && sa->state != SA_REKEYED)
        return true;
    if (request->type == REQUEST_DELETE_CHILDREN)
        informational_children_deleted(sa->session);
    if (request->type == REQUEST_REKEY_CHILD)
        return rekey_child_finish(sa, request, response);
    if (request->type == REQUEST_FOLLOWUP)
        return rekey_ike_finish_followup(sa, request, response);
    return request->type != REQUEST_REKEY_IKE || rekey_ike_finish(sa, request, response);
}

static void handle_response(struct sa *sa, const struct tunnel_path *path,
                            const struct payloads *response)
{
    struct request *request = exchange_finish(sa);
    if (!response || response->unsupported || !finish_request(sa, path, request, response))
        end_malformed(sa, sa->state == SA_CLOSING ? SA_DEAD : SA_CLOSING);
    sa_free_request(request);
}

/* A session leaves TCP once a response has shown that UDP works both ways. It never goes to TCP:
 * that takes a new session (RFC 9329 5.1). */
static bool may_move(const struct session *session, const struct header *header,
                     const struct tunnel_path *path)
{
    return path->transport == session->path.transport ||
           (path->transport == TUNNEL_UDP && header->flags & FLAG_RESPONSE);
}

static void handle_encrypted(struct sa *sa, const struct header *header,
                             const struct tunnel_path *path)
{
    uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct sk_payload decrypted;
    if (!exchange_open(sa, header, path, space, &decrypted))
        return;
    if (!(header->flags & FLAG_RESPONSE) && sa->peer &&
        !state_allows(sa->ike, &sa->peer->request_limit, IKE_REQUEST_RATE))
        return;
    /* It is authentic and not a replay, so this is where the peer is now (2.23). A responder that
     * has not been authenticated must not make us send elsewhere. */
    if (sa->session) {
        if (may_move(sa->session, header, path))
            peer_state_set_path(sa->peer, sa->session, path);
        session_heard(sa->session, sa->ike->now);
    } else if (sa->auth == AUTH_VERIFIED || sa->state == SA_HALF_OPEN) {
        sa->path = *path;
    }
    struct payloads payloads;
    bool readable = payloads_read(decrypted.first, decrypted.plain, &payloads) &&
                    !payloads.sealed_type && !decrypted.errors.bad_padding;
    if (decrypted.errors.unsupported)
        payloads.unsupported = decrypted.errors.unsupported;
    sa->ike->counters.malformed += !readable;
    const struct payloads *contents = readable ? &payloads : NULL;
    if (sa->state == SA_INTERMEDIATE_SENT)
        initiator_handle_intermediate(sa, header, &decrypted, contents);
    else if (sa->state == SA_HALF_OPEN && header->exchange == EXCHANGE_INTERMEDIATE)
        hybrid_respond(sa, header, path, &decrypted, contents);
    else if (header->flags & FLAG_RESPONSE)
        handle_response(sa, path, contents);
    else
        handle_request(sa, header, path, contents);
}

struct ike_peer_state *dispatch_datagram(struct ike *ike, const struct tunnel_path *path,
                                         struct cursor datagram)
{
    struct header header;
    bool readable = payloads_read_header(datagram, &header);
    bool response = header.flags & FLAG_RESPONSE, by_initiator = header.flags & FLAG_INITIATOR;
    bool init = header.exchange == EXCHANGE_INIT;
    if (readable && header.major > 2 && !response)
        responder_refuse_version(ike, &header, path);
    if (!readable || header.major != 2 ||
        (init && (header.id || response == by_initiator || (!response && header.spi_r)))) {
        ike->counters.malformed++;
        return NULL;
    }
    if (init && !response) {
        responder_handle_init(ike, &header, path);
        return NULL;
    }
    struct sa *sa = sa_find(ike, by_initiator ? header.spi_r : header.spi_i);
    if (!sa || sa->initiator == by_initiator)
        return NULL;
    if (init)
        initiator_handle_init(sa, &header, path);
    else if (header.spi_i == sa->spi_i && header.spi_r == sa->spi_r)
        handle_encrypted(sa, &header, path);
    return sa->peer;
}
