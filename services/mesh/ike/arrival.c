#include "services/mesh/ike/arrival.h"

#include "services/mesh/ike/answerer.h"
#include "services/mesh/ike/dialler.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/inform.h"
#include "services/mesh/ike/liveness.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/renewal.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"
#include "services/mesh/ike/succession.h"

/* A message that cannot be understood is the end of its SA at both ends (RFC 7296 2.21.3). */
static void fail(struct sa *sa, enum sa_state state)
{
    bool led = sa->state == SA_LIVE;
    if (sa->party)
        sa_enter(sa, state, IKE_LINGER_MS);
    else
        sa->state = SA_CLOSED;
    if (led)
        session_end(sa->session, true, party_explain(NOTIFY_INVALID_SYNTAX));
}

/* False if the request is malformed, which ends the SA. */
static bool serve(struct sa *sa, uint8_t exchange, const struct payloads *request,
                  struct draft *response)
{
    if (sa->state == SA_HALF_OPEN) {
        answerer_take_auth(sa, request, response);
        return true;
    }
    if (exchange == EXCHANGE_INFORMATIONAL) {
        inform_answer(sa, request, response);
        return true;
    }
    if (exchange != EXCHANGE_CREATE_CHILD) {
        draft_notify(response, NOTIFY_INVALID_SYNTAX);
        return false;
    }
    uint16_t error = request->rekey || request->tsi.next ? renewal_answer(sa, request, response)
                                                         : succession_answer(sa, request, response);
    return error != NOTIFY_INVALID_SYNTAX;
}

/* `request` is NULL if it is malformed. */
static void take_request(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                         const struct payloads *request)
{
    struct draft response = {0};
    bool fatal = true;
    if (!request) {
        draft_notify(&response, NOTIFY_INVALID_SYNTAX);
    } else if (request->unsupported) {
        draft_notify(&response, NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);
        draft_number(&response, request->unsupported, 1);
        fatal = sa->state == SA_HALF_OPEN;
    } else {
        fatal = !serve(sa, header->exchange, request, &response);
    }
    exchange_answer(sa, header, path, &response);
    if (fatal)
        fail(sa, SA_CLOSED);
}

static bool conclude(struct sa *sa, const struct tunnel_path *path, const struct request *request,
                     const struct payloads *response)
{
    if (request->purpose == ASK_AUTH) {
        dialler_take_auth(sa, path, request, response);
        return true;
    }
    if (response->error == NOTIFY_INVALID_SYNTAX)
        return false;
    if (request->purpose == ASK_DELETE_IKE)
        sa->state = SA_GONE;
    if (sa->state != SA_LIVE && sa->state != SA_REPLACED)
        return true;
    if (request->purpose == ASK_DELETE_CHILDREN)
        inform_children_deleted(sa->session);
    if (request->purpose == ASK_REKEY_CHILD)
        return renewal_finish(sa, request, response);
    return request->purpose != ASK_REKEY_IKE || succession_finish(sa, request, response);
}

static void take_response(struct sa *sa, const struct tunnel_path *path,
                          const struct payloads *response)
{
    struct request *request = exchange_finish(sa);
    if (!response || response->unsupported || !conclude(sa, path, request, response))
        fail(sa, sa->state == SA_CLOSING ? SA_GONE : SA_CLOSING);
    sa_free_request(request);
}

static void take_protected(struct sa *sa, const struct header *header,
                           const struct tunnel_path *path)
{
    uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct envelope envelope;
    if (!exchange_open(sa, header, path, space, &envelope))
        return;
    if (!(header->flags & FLAG_RESPONSE) && sa->party && !party_may_ask(sa->party))
        return;
    /* It is authentic and not a replay, so this is where the peer is now (2.23). A responder that
     * has not proved itself cannot have us send elsewhere. */
    if (sa->session) {
        party_move(sa->party, sa->session, path);
        liveness_heard(sa->session, sa->ike->now);
    } else if (sa->auth == SA_AUTH_VERIFIED || sa->state == SA_HALF_OPEN) {
        sa->path = *path;
    }
    struct payloads payloads;
    bool readable = payloads_read(envelope.first, envelope.plain, &payloads) &&
                    !payloads.sealed_type && !envelope.flaws.bad_padding;
    if (envelope.flaws.unsupported)
        payloads.unsupported = envelope.flaws.unsupported;
    sa->ike->counters.malformed += !readable;
    if (header->flags & FLAG_RESPONSE)
        take_response(sa, path, readable ? &payloads : NULL);
    else
        take_request(sa, header, path, readable ? &payloads : NULL);
}

struct party *arrival_take(struct ike *ike, const struct tunnel_path *path, struct cursor datagram)
{
    struct header header;
    bool readable = payloads_read_header(datagram, &header);
    bool response = header.flags & FLAG_RESPONSE, by_initiator = header.flags & FLAG_INITIATOR;
    bool init = header.exchange == EXCHANGE_INIT;
    if (readable && header.major > 2 && !response)
        answerer_refuse_version(ike, &header, path);
    if (!readable || header.major != 2 ||
        (init && (header.id || response == by_initiator || (!response && header.spi_r)))) {
        ike->counters.malformed++;
        return NULL;
    }
    if (init && !response) {
        answerer_take_init(ike, &header, path);
        return NULL;
    }
    struct sa *sa = sa_find(ike, by_initiator ? header.spi_r : header.spi_i);
    if (!sa || sa->initiator == by_initiator)
        return NULL;
    if (init)
        dialler_take_init(sa, &header, path);
    else if (header.spi_i == sa->spi_i && header.spi_r == sa->spi_r)
        take_protected(sa, &header, path);
    return sa->party;
}
