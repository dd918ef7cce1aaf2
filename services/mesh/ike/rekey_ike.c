#include "services/mesh/ike/rekey_ike.h"

#include <openssl/crypto.h>

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/hybrid.h"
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

/* Completes `params` from the peer's message. False if its values are bad. */
static bool agree(struct rekey_params *params, const struct kex *kex, const struct payloads *theirs)
{
    if (!theirs->nonce.next)
        return false;
    params->theirs = nonce_copy(theirs->nonce);
    return kex_agree(kex, theirs->ke, params->shared);
}

/* `second` is the shared value of IKE_FOLLOWUP_KE, or NULL. */
static struct sa *create_new_sa(struct sa *old, bool initiator, const struct rekey_params *params,
                                const uint8_t *second)
{
    struct sa *new_sa = sa_new(old->ike, old->peer, initiator, params->spi);
    *(initiator ? &new_sa->spi_r : &new_sa->spi_i) = params->suite.spi;
    *(initiator ? &new_sa->nonce_i : &new_sa->nonce_r) = params->ours;
    *(initiator ? &new_sa->nonce_r : &new_sa->nonce_i) = params->theirs;
    new_sa->auth = old->auth;
    new_sa->suite = params->suite;
    new_sa->fragments = old->fragments;
    new_sa->round_trip = old->round_trip;
    new_sa->session = old->session;
    sa_derive_from(new_sa, old, params->shared, second);
    return new_sa;
}

/* Leaves it to the peer to delete the SA, but not beyond its lifetime. */
static void replace(struct sa *sa)
{
    sa_enter(sa, SA_REKEYED, state_min(IKE_REKEYED_MS, sa->until - sa->ike->now));
}

static void forget_peer_rekey(struct sa *sa)
{
    OPENSSL_cleanse(&sa->peer_rekey, sizeof sa->peer_rekey);
}

static void complete_peer_rekey(struct sa *sa, const uint8_t *second)
{
    struct sa *new_sa = create_new_sa(sa, false, &sa->peer_rekey, second);
    forget_peer_rekey(sa);
    replace(sa);
    session_set_sa(new_sa);
    sa->peer->status.ike_rekeys++;
    if (sa_awaits(sa, REQUEST_REKEY_IKE))
        sa->request->collision_counted = true;
}

static uint16_t accept_request(struct sa *sa, const struct payloads *request,
                               const struct proposal *suite, struct payload_writer *response)
{
    if (!state_allows(sa->ike, &sa->peer->rekey_limit, IKE_REKEY_RATE))
        return NOTIFY_TEMPORARY_FAILURE;
    struct rekey_params *params = &sa->peer_rekey;
    struct kex kex;
    *params = (struct rekey_params){.spi = random_ike_spi(sa->ike), .suite = *suite};
    params->ours = random_nonce(sa->ike);
    random_kex(sa->ike, suite->group, &kex);
    bool agreed = agree(params, &kex, request);
    OPENSSL_cleanse(kex.secret, sizeof kex.secret);
    if (!agreed) {
        forget_peer_rekey(sa);
        return NOTIFY_INVALID_SYNTAX;
    }
    if (sa_awaits(sa, REQUEST_REKEY_IKE)) {
        sa->request->collision_nonce =
            nonce_copy(nonce_lower(request->nonce, nonce_bytes(&params->ours)));
        sa->ike->ike_collisions++;
    }
    proposal_answer(response, suite, params->spi);
    nonce_write(response, &params->ours);
    kex_write(response, &kex);
    if (suite->kem_type) {
        payloads_add_notify(response, NOTIFY_ADDITIONAL_KEY_EXCHANGE);
        payloads_add_number(response, params->spi, sizeof params->spi);
        sa->peer_rekey_until = sa->ike->now + IKE_REKEYED_MS;
    } else {
        complete_peer_rekey(sa, NULL);
    }
    return 0;
}

uint16_t rekey_ike_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response)
{
    struct proposal suite = {0};
    bool busy = sa->state != SA_ESTABLISHED || sa_awaits(sa, REQUEST_REKEY_CHILD) ||
                sa_awaits(sa, REQUEST_DELETE_CHILDREN) || sa_awaits(sa, REQUEST_FOLLOWUP);
    uint16_t error =
        busy ? NOTIFY_TEMPORARY_FAILURE
             : proposal_choose(request, &sa->ike->algorithms, PROPOSAL_REKEY_IKE, &suite);
    if (!error)
        error = accept_request(sa, request, &suite, response);
    if (error)
        proposal_refuse(response, error, &suite);
    return error;
}

bool rekey_ike_awaits_followup(struct sa *sa)
{
    if (sa->peer_rekey.spi && state_due(sa->ike, sa->peer_rekey_until))
        forget_peer_rekey(sa);
    return sa->peer_rekey.spi != 0;
}

uint16_t rekey_ike_respond_followup(struct sa *sa, const struct payloads *request,
                                    struct payload_writer *response)
{
    uint8_t shared[KEX_SECRET_SIZE];
    struct cursor link = request->link;
    uint16_t error = 0;
    if (sa->state != SA_ESTABLISHED || !sa->peer_rekey.spi ||
        link.left != sizeof sa->peer_rekey.spi ||
        cursor_number(&link, link.left) != sa->peer_rekey.spi)
        error = NOTIFY_STATE_NOT_FOUND;
    else if (!hybrid_write_response(response, request, shared))
        error = NOTIFY_INVALID_SYNTAX;
    if (error)
        payloads_add_notify(response, error);
    else
        complete_peer_rekey(sa, shared);
    OPENSSL_cleanse(shared, sizeof shared);
    return error;
}

static void complete_own_rekey(struct sa *sa, const struct request *request, struct sa *new_sa)
{
    replace(sa->session->sa);
    sa_enter(sa, SA_CLOSING, IKE_REQUEST_MS);
    session_set_sa(new_sa);
    sa->peer->status.ike_rekeys += !request->collision_counted;
}

static void request_followup(struct sa *sa, const struct request *first,
                             const struct rekey_params *params, struct cursor link)
{
    struct request *request = sa_begin_request(sa, REQUEST_FOLLOWUP);
    request->spi = params->spi;
    request->rekey = *params;
    request->collision_counted = first->collision_counted;
    struct payload_writer writer = {0};
    hybrid_write_request(&writer, request);
    payloads_add_notify(&writer, NOTIFY_ADDITIONAL_KEY_EXCHANGE);
    payloads_add_bytes(&writer, link.next, link.left);
    exchange_request(sa, &writer);
}

/* After a collision the loser deletes its own new SA, if it has one, and the winner the old one. */
static void go_on(struct sa *sa, const struct request *request, const struct rekey_params *params,
                  const struct payloads *response)
{
    if ((sa->session->sa != sa || sa->peer_rekey.spi) &&
        sa_lost_collision(request, response->nonce)) {
        if (!params->suite.kem_type)
            sa_enter(create_new_sa(sa, true, params, NULL), SA_CLOSING, IKE_REQUEST_MS);
        return;
    }
    forget_peer_rekey(sa);
    if (params->suite.kem_type)
        request_followup(sa, request, params, response->link);
    else
        complete_own_rekey(sa, request, create_new_sa(sa, true, params, NULL));
}

bool rekey_ike_finish(struct sa *sa, const struct request *request, const struct payloads *response)
{
    if (response->error) {
        if (proposal_has_group(&sa->ike->algorithms, response->wanted_group))
            sa->session->ike_group = response->wanted_group;
        sa->rekey_at = random_retry_time(sa->ike, response->error);
        return true;
    }
    struct rekey_params params = {.spi = request->spi, .ours = request->nonce};
    bool good = proposal_check(response, &sa->ike->algorithms, PROPOSAL_REKEY_IKE,
                               request->kex.group, &params.suite) &&
                (!params.suite.kem_type || response->link.next) &&
                agree(&params, &request->kex, response);
    if (good)
        go_on(sa, request, &params, response);
    OPENSSL_cleanse(&params, sizeof params);
    return good;
}

bool rekey_ike_finish_followup(struct sa *sa, const struct request *request,
                               const struct payloads *response)
{
    if (response->error) {
        sa->rekey_at = random_retry_time(sa->ike, response->error);
        return true;
    }
    uint8_t shared[KEX_SECRET_SIZE];
    if (!hybrid_read_response(request, response, shared))
        return false;
    complete_own_rekey(sa, request, create_new_sa(sa, true, &request->rekey, shared));
    OPENSSL_cleanse(shared, sizeof shared);
    return true;
}
