#include "services/mesh/ike/renewal.h"

#include <openssl/crypto.h>

#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/children.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/narrowing.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"

bool renewal_has_room(const struct session *session)
{
    return children_count(session, CHILD_UNUSED) + 2 <= IKE_CHILDREN_MAX / 2;
}

void renewal_ask(struct sa *sa, const struct child *child)
{
    struct request *request = sa_begin_request(sa, ASK_REKEY_CHILD);
    request->spi = chance_child_spi(sa->ike);
    request->nonce = chance_nonce(sa->ike);
    request->old_child = child->keys.spi_in;
    request->local = child->keys.local; /* 2.9.2 */
    request->remote = child->keys.remote;
    if (sa->ike->taste.pfs)
        chance_kex(sa->ike, sa->session->child_group, &request->kex);

    struct draft draft = {0};
    draft_notify_child(&draft, NOTIFY_REKEY_SA, request->old_child);
    children_write_request(&draft, sa, PROPOSAL_NEXT_CHILD);
    exchange_ask(sa, &draft);
}

static uint16_t find_old(struct sa *sa, const struct payloads *request, struct child **out)
{
    if (!request->rekey)
        return NOTIFY_NO_ADDITIONAL_SAS;
    if (sa->state != SA_LIVE || sa_asks(sa, ASK_REKEY_IKE))
        return NOTIFY_TEMPORARY_FAILURE;
    if (!(*out = children_find(sa->session, request->rekey_spi, false)))
        return NOTIFY_CHILD_SA_NOT_FOUND;
    if ((*out)->state != CHILD_LIVE || !renewal_has_room(sa->session))
        return NOTIFY_TEMPORARY_FAILURE;
    return request->nonce.next ? 0 : NOTIFY_INVALID_SYNTAX;
}

/* A rekey may not take traffic away (2.9.2). */
static bool covers(const struct terms *terms, const struct child *old)
{
    return narrowing_within(&old->keys.local, &terms->local) &&
           narrowing_within(&old->keys.remote, &terms->remote);
}

static void note_collision(struct sa *sa, const struct child *old, const struct terms *terms)
{
    if (!sa_asks(sa, ASK_REKEY_CHILD) || sa->request->old_child != old->keys.spi_in)
        return;
    sa->request->rival = nonce_copy(nonce_lower(terms->nonce_i, terms->nonce_r));
    sa->request->rival_child = terms->spi_in;
    sa->ike->child_collisions++;
}

static uint16_t grant(struct sa *sa, struct child *old, const struct payloads *request,
                      struct terms *terms, struct draft *response)
{
    if (!covers(terms, old))
        return NOTIFY_TS_UNACCEPTABLE;
    if (!party_may_rekey(sa->party))
        return NOTIFY_TEMPORARY_FAILURE;
    struct kex kex = {0};
    if (terms->proposal.group)
        chance_kex(sa->ike, terms->proposal.group, &kex);
    bool agreed = !kex.group || kex_agree(&kex, request->ke, terms->shared);
    OPENSSL_cleanse(kex.secret, sizeof kex.secret);
    if (!agreed)
        return NOTIFY_INVALID_SYNTAX;

    struct nonce nonce = chance_nonce(sa->ike);
    terms->nonce_i = request->nonce;
    terms->nonce_r = nonce_bytes(&nonce);
    children_add(sa, terms);
    children_replace(old);
    note_collision(sa, old, terms);
    sa->party->status.child_rekeys++;

    proposal_answer(response, &terms->proposal, terms->spi_in);
    nonce_write(response, &nonce);
    if (kex.group)
        kex_write(response, &kex);
    children_write_selectors(response, terms);
    return 0;
}

uint16_t renewal_answer(struct sa *sa, const struct payloads *request, struct draft *response)
{
    struct child *old = NULL;
    struct terms terms = {0};
    uint16_t error = find_old(sa, request, &old);
    if (!error)
        error = children_read_request(sa->ike, request, PROPOSAL_NEXT_CHILD, &terms);
    if (!error)
        error = grant(sa, old, request, &terms, response);
    if (error == NOTIFY_CHILD_SA_NOT_FOUND)
        draft_notify_child(response, error, request->rekey_spi);
    else if (error)
        proposal_refuse(response, error, &terms.proposal);
    OPENSSL_cleanse(&terms, sizeof terms);
    return error;
}

static void refused(struct sa *sa, struct child *old, const struct payloads *response)
{
    if (proposal_has_group(&sa->ike->taste, response->wanted_group))
        sa->session->child_group = response->wanted_group;
    if (!old || old->state != CHILD_LIVE)
        return;
    if (response->error == NOTIFY_CHILD_SA_NOT_FOUND)
        children_retire(old);
    else
        old->rekey_at = chance_retry_time(sa->ike, response->error);
}

/* After a collision the loser deletes its own new child, and the winner the old one. */
static void install(struct sa *sa, struct child *old, const struct request *request,
                    const struct terms *terms)
{
    struct child *new = children_add(sa, terms);
    if (sa_request_lost(request, terms->nonce_r)) {
        new->state = CHILD_DOOMED;
        return;
    }
    children_use(new);
    children_replace(children_find(sa->session, request->rival_child, true));
    if (old)
        old->state = CHILD_DOOMED;
    sa->party->status.child_rekeys += !request->rival.size;
}

bool renewal_finish(struct sa *sa, const struct request *request, const struct payloads *response)
{
    struct child *old = children_find(sa->session, request->old_child, true);
    if (response->error) {
        refused(sa, old, response);
        return true;
    }
    struct terms terms;
    bool good = children_read_response(sa->ike, request, response, PROPOSAL_NEXT_CHILD, &terms) &&
                (!old || covers(&terms, old)) && response->nonce.next &&
                (!terms.proposal.group || kex_agree(&request->kex, response->ke, terms.shared));
    terms.nonce_i = nonce_bytes(&request->nonce);
    terms.nonce_r = response->nonce;
    if (good)
        install(sa, old, request, &terms);
    OPENSSL_cleanse(&terms, sizeof terms);
    return good;
}
