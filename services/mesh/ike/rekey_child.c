#include "services/mesh/ike/rekey_child.h"

#include <openssl/crypto.h>

#include "services/mesh/ike/child_sa.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/traffic_selectors.h"

bool rekey_child_has_room(const struct session *session)
{
    return child_sa_count(session, CHILD_UNUSED) + 2 <= IKE_CHILDREN_MAX / 2;
}

void rekey_child_request(struct sa *sa, const struct child_sa *child)
{
    struct request *request = sa_begin_request(sa, REQUEST_REKEY_CHILD);
    request->spi = random_child_spi(sa->ike);
    request->nonce = random_nonce(sa->ike);
    request->old_child = child->keys.spi_in;
    request->local = child->keys.local; /* 2.9.2 */
    request->remote = child->keys.remote;
    if (sa->ike->algorithms.pfs)
        random_kex(sa->ike, sa->session->child_group, &request->kex);

    struct payload_writer writer = {0};
    payloads_add_child_notify(&writer, NOTIFY_REKEY_SA, request->old_child);
    child_sa_write_request(&writer, sa, PROPOSAL_REKEY_CHILD);
    exchange_request(sa, &writer);
}

static uint16_t find_old(struct sa *sa, const struct payloads *request, struct child_sa **out)
{
    if (!request->rekey)
        return NOTIFY_NO_ADDITIONAL_SAS;
    if (sa->state != SA_ESTABLISHED || sa_is_rekeying(sa))
        return NOTIFY_TEMPORARY_FAILURE;
    if (!(*out = child_sa_find(sa->session, request->rekey_spi, false)))
        return NOTIFY_CHILD_SA_NOT_FOUND;
    if ((*out)->state != CHILD_INSTALLED || !rekey_child_has_room(sa->session))
        return NOTIFY_TEMPORARY_FAILURE;
    return request->nonce.next ? 0 : NOTIFY_INVALID_SYNTAX;
}

/* A rekey may not take traffic away (2.9.2). */
static bool covers(const struct child_sa_params *params, const struct child_sa *old)
{
    return traffic_selectors_within(&old->keys.local, &params->local) &&
           traffic_selectors_within(&old->keys.remote, &params->remote);
}

static void note_collision(struct sa *sa, const struct child_sa *old,
                           const struct child_sa_params *params)
{
    if (!sa_awaits(sa, REQUEST_REKEY_CHILD) || sa->request->old_child != old->keys.spi_in)
        return;
    sa->request->collision_nonce = nonce_copy(nonce_lower(params->nonce_i, params->nonce_r));
    sa->request->collision_child = params->spi_in;
    sa->ike->child_collisions++;
}

static uint16_t accept_request(struct sa *sa, struct child_sa *old, const struct payloads *request,
                               struct child_sa_params *params, struct payload_writer *response)
{
    if (!covers(params, old))
        return NOTIFY_TS_UNACCEPTABLE;
    if (!state_allows(sa->ike, &sa->peer->rekey_limit, IKE_REKEY_RATE))
        return NOTIFY_TEMPORARY_FAILURE;
    struct kex kex = {0};
    if (params->proposal.group)
        random_kex(sa->ike, params->proposal.group, &kex);
    bool agreed = !kex.group || kex_agree(&kex, request->ke, params->shared);
    OPENSSL_cleanse(kex.secret, sizeof kex.secret);
    if (!agreed)
        return NOTIFY_INVALID_SYNTAX;

    struct nonce nonce = random_nonce(sa->ike);
    params->nonce_i = request->nonce;
    params->nonce_r = nonce_bytes(&nonce);
    child_sa_add(sa, params);
    child_sa_mark_rekeyed(old);
    note_collision(sa, old, params);
    sa->peer->status.child_rekeys++;

    proposal_answer(response, &params->proposal, params->spi_in);
    nonce_write(response, &nonce);
    if (kex.group)
        kex_write(response, &kex);
    child_sa_write_selectors(response, params);
    return 0;
}

uint16_t rekey_child_respond(struct sa *sa, const struct payloads *request,
                             struct payload_writer *response)
{
    struct child_sa *old = NULL;
    struct child_sa_params params = {0};
    uint16_t error = find_old(sa, request, &old);
    if (!error)
        error = child_sa_read_request(sa->ike, request, PROPOSAL_REKEY_CHILD, &params);
    if (!error)
        error = accept_request(sa, old, request, &params, response);
    if (error == NOTIFY_CHILD_SA_NOT_FOUND)
        payloads_add_child_notify(response, error, request->rekey_spi);
    else if (error)
        proposal_refuse(response, error, &params.proposal);
    OPENSSL_cleanse(&params, sizeof params);
    return error;
}

static void handle_error(struct sa *sa, struct child_sa *old, const struct payloads *response)
{
    if (proposal_has_group(&sa->ike->algorithms, response->wanted_group))
        sa->session->child_group = response->wanted_group;
    if (!old || old->state != CHILD_INSTALLED)
        return;
    if (response->error == NOTIFY_CHILD_SA_NOT_FOUND)
        child_sa_deleted(old);
    else
        old->rekey_at = random_retry_time(sa->ike, response->error);
}

/* After a collision the loser deletes its own new child, and the winner the old one. */
static void install(struct sa *sa, struct child_sa *old, const struct request *request,
                    const struct child_sa_params *params)
{
    struct child_sa *new = child_sa_add(sa, params);
    if (sa_lost_collision(request, params->nonce_r)) {
        new->state = CHILD_DELETE_DUE;
        return;
    }
    child_sa_use(new);
    child_sa_mark_rekeyed(child_sa_find(sa->session, request->collision_child, true));
    if (old)
        old->state = CHILD_DELETE_DUE;
    sa->peer->status.child_rekeys += !request->collision_nonce.size;
}

bool rekey_child_finish(struct sa *sa, const struct request *request,
                        const struct payloads *response)
{
    struct child_sa *old = child_sa_find(sa->session, request->old_child, true);
    if (response->error) {
        handle_error(sa, old, response);
        return true;
    }
    struct child_sa_params params;
    bool good = child_sa_read_response(sa->ike, request, response, PROPOSAL_REKEY_CHILD, &params) &&
                (!old || covers(&params, old)) && response->nonce.next &&
                (!params.proposal.group || kex_agree(&request->kex, response->ke, params.shared));
    params.nonce_i = nonce_bytes(&request->nonce);
    params.nonce_r = response->nonce;
    if (good)
        install(sa, old, request, &params);
    OPENSSL_cleanse(&params, sizeof params);
    return good;
}
