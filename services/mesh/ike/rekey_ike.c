#include "services/mesh/ike/rekey_ike.h"

#include <openssl/crypto.h>

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

void rekey_ike_request(struct sa *sa)
{
    struct request *request = sa_begin_request(sa, REQUEST_REKEY_IKE);
    request->spi = random_ike_spi(sa->ike);
    request->nonce = random_nonce(sa->ike);
    random_kex(sa->ike, sa->session->ike_group, &request->kex);
    struct payload_writer writer = {0};
    proposal_offer(&writer, &sa->ike->algorithms, PROPOSAL_REKEY_IKE, request->spi);
    nonce_write(&writer, &request->nonce);
    kex_write(&writer, &request->kex);
    exchange_request(sa, &writer);
}

/* `own` holds this end's SPI, nonce and key exchange. NULL if the peer's values are bad. */
static struct sa *create_new_sa(struct sa *old, bool initiator, const struct request *own,
                                const struct proposal *suite, const struct payloads *theirs)
{
    if (!theirs->nonce.next)
        return NULL;
    struct sa *new_sa = sa_new(old->ike, old->peer, initiator, own->spi);
    *(initiator ? &new_sa->spi_r : &new_sa->spi_i) = suite->spi;
    *(initiator ? &new_sa->nonce_i : &new_sa->nonce_r) = own->nonce;
    *(initiator ? &new_sa->nonce_r : &new_sa->nonce_i) = nonce_copy(theirs->nonce);
    new_sa->auth = old->auth;
    new_sa->suite = *suite;
    new_sa->fragments = old->fragments;
    new_sa->round_trip = old->round_trip;
    new_sa->session = old->session;
    if (sa_derive_keys(new_sa, old, &own->kex, theirs->ke))
        return new_sa;
    sa_free(new_sa);
    return NULL;
}

/* Leaves it to the peer to delete the SA, but not beyond its lifetime. */
static void replace(struct sa *sa)
{
    sa_enter(sa, SA_REKEYED, state_min(IKE_REKEYED_MS, sa->until - sa->ike->now));
}

static uint16_t accept_request(struct sa *sa, const struct payloads *request,
                               const struct proposal *suite, struct payload_writer *response)
{
    if (!state_allows(sa->ike, &sa->peer->rekey_limit, IKE_REKEY_RATE))
        return NOTIFY_TEMPORARY_FAILURE;
    struct request own = {.spi = random_ike_spi(sa->ike)};
    own.nonce = random_nonce(sa->ike);
    random_kex(sa->ike, suite->group, &own.kex);
    struct sa *new_sa = create_new_sa(sa, false, &own, suite, request);
    OPENSSL_cleanse(own.kex.secret, sizeof own.kex.secret);
    if (!new_sa)
        return NOTIFY_INVALID_SYNTAX;
    if (sa_awaits(sa, REQUEST_REKEY_IKE)) {
        sa->request->collision_nonce =
            nonce_copy(nonce_lower(request->nonce, nonce_bytes(&own.nonce)));
        sa->ike->ike_collisions++;
    }
    replace(sa);
    session_set_sa(new_sa);
    sa->peer->status.ike_rekeys++;
    proposal_answer(response, suite, own.spi);
    nonce_write(response, &own.nonce);
    kex_write(response, &own.kex);
    return 0;
}

uint16_t rekey_ike_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response)
{
    struct proposal suite = {0};
    bool busy = sa->state != SA_ESTABLISHED || sa_awaits(sa, REQUEST_REKEY_CHILD) ||
                sa_awaits(sa, REQUEST_DELETE_CHILDREN);
    uint16_t error =
        busy ? NOTIFY_TEMPORARY_FAILURE
             : proposal_choose(request, &sa->ike->algorithms, PROPOSAL_REKEY_IKE, &suite);
    if (!error)
        error = accept_request(sa, request, &suite, response);
    if (error)
        proposal_refuse(response, error, &suite);
    return error;
}

/* After a collision the loser deletes its own new SA, and the winner the old one. */
bool rekey_ike_finish(struct sa *sa, const struct request *request, const struct payloads *response)
{
    struct session *session = sa->session;
    if (response->error) {
        if (proposal_has_group(&sa->ike->algorithms, response->wanted_group))
            session->ike_group = response->wanted_group;
        sa->rekey_at = random_retry_time(sa->ike, response->error);
        return true;
    }
    struct proposal suite;
    if (!proposal_check(response, &sa->ike->algorithms, PROPOSAL_REKEY_IKE, request->kex.group,
                        &suite))
        return false;
    struct sa *new_sa = create_new_sa(sa, true, request, &suite, response);
    if (!new_sa)
        return false;
    if (session->sa != sa && sa_lost_collision(request, response->nonce)) {
        sa_enter(new_sa, SA_CLOSING, IKE_REQUEST_MS);
        return true;
    }
    replace(session->sa);
    sa_enter(sa, SA_CLOSING, IKE_REQUEST_MS);
    session_set_sa(new_sa);
    sa->peer->status.ike_rekeys += !request->collision_nonce.size;
    return true;
}
