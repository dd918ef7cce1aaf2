#include "services/mesh/ike/succession.h"

#include <openssl/crypto.h>

#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/keying.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

void succession_ask(struct sa *sa)
{
    struct request *request = sa_begin_request(sa, ASK_REKEY_IKE);
    request->spi = chance_ike_spi(sa->ike);
    request->nonce = chance_nonce(sa->ike);
    chance_kex(sa->ike, sa->session->ike_group, &request->kex);
    struct draft draft = {0};
    proposal_offer(&draft, &sa->ike->taste, PROPOSAL_NEXT_IKE, request->spi);
    nonce_write(&draft, &request->nonce);
    kex_write(&draft, &request->kex);
    exchange_ask(sa, &draft);
}

/* `own` holds this end's SPI, nonce and key exchange. NULL if the peer's values are bad. */
static struct sa *make_heir(struct sa *old, bool initiator, const struct request *own,
                            const struct proposal *suite, const struct payloads *theirs)
{
    if (!theirs->nonce.next)
        return NULL;
    struct sa *heir = sa_new(old->ike, old->party, initiator, own->spi);
    *(initiator ? &heir->spi_r : &heir->spi_i) = suite->spi;
    *(initiator ? &heir->nonce_i : &heir->nonce_r) = own->nonce;
    *(initiator ? &heir->nonce_r : &heir->nonce_i) = nonce_copy(theirs->nonce);
    heir->auth = old->auth;
    heir->suite = *suite;
    heir->fragments = old->fragments;
    heir->round_trip = old->round_trip;
    heir->session = old->session;
    if (keying_sa(heir, old, &own->kex, theirs->ke))
        return heir;
    sa_free(heir);
    return NULL;
}

/* Leaves it to the peer to delete the SA, but not beyond its lifetime. */
static void replace(struct sa *sa)
{
    sa_enter(sa, SA_REPLACED, state_sooner(IKE_REPLACED_MS, sa->until - sa->ike->now));
}

static uint16_t grant(struct sa *sa, const struct payloads *request, const struct proposal *suite,
                      struct draft *response)
{
    if (!party_may_rekey(sa->party))
        return NOTIFY_TEMPORARY_FAILURE;
    struct request own = {.spi = chance_ike_spi(sa->ike)};
    own.nonce = chance_nonce(sa->ike);
    chance_kex(sa->ike, suite->group, &own.kex);
    struct sa *heir = make_heir(sa, false, &own, suite, request);
    OPENSSL_cleanse(own.kex.secret, sizeof own.kex.secret);
    if (!heir)
        return NOTIFY_INVALID_SYNTAX;
    if (sa_asks(sa, ASK_REKEY_IKE)) {
        sa->request->rival = nonce_copy(nonce_lower(request->nonce, nonce_bytes(&own.nonce)));
        sa->ike->ike_collisions++;
    }
    replace(sa);
    session_lead(heir);
    sa->party->status.ike_rekeys++;
    proposal_answer(response, suite, own.spi);
    nonce_write(response, &own.nonce);
    kex_write(response, &own.kex);
    return 0;
}

uint16_t succession_answer(struct sa *sa, const struct payloads *request, struct draft *response)
{
    struct proposal suite = {0};
    bool busy =
        sa->state != SA_LIVE || sa_asks(sa, ASK_REKEY_CHILD) || sa_asks(sa, ASK_DELETE_CHILDREN);
    uint16_t error = busy ? NOTIFY_TEMPORARY_FAILURE
                          : proposal_choose(request, &sa->ike->taste, PROPOSAL_NEXT_IKE, &suite);
    if (!error)
        error = grant(sa, request, &suite, response);
    if (error)
        proposal_refuse(response, error, &suite);
    return error;
}

/* After a collision the loser deletes its own new SA, and the winner the old one. */
bool succession_finish(struct sa *sa, const struct request *request,
                       const struct payloads *response)
{
    struct session *session = sa->session;
    if (response->error) {
        if (proposal_has_group(&sa->ike->taste, response->wanted_group))
            session->ike_group = response->wanted_group;
        sa->rekey_at = chance_retry_time(sa->ike, response->error);
        return true;
    }
    struct proposal suite;
    if (!proposal_check(response, &sa->ike->taste, PROPOSAL_NEXT_IKE, request->kex.group, &suite))
        return false;
    struct sa *heir = make_heir(sa, true, request, &suite, response);
    if (!heir)
        return false;
    if (session->sa != sa && sa_request_lost(request, response->nonce)) {
        sa_enter(heir, SA_CLOSING, IKE_REQUEST_MS);
        return true;
    }
    replace(session->sa);
    sa_enter(sa, SA_CLOSING, IKE_REQUEST_MS);
    session_lead(heir);
    sa->party->status.ike_rekeys += !request->rival.size;
    return true;
}
