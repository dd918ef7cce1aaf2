#include "services/mesh/ike/children.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/keying.h"
#include "services/mesh/ike/narrowing.h"

static const struct child *end_of(const struct party *party)
{
    return party->children + IKE_CHILDREN_MAX;
}

void children_write_request(struct draft *draft, const struct sa *sa, enum proposal_use use)
{
    const struct request *request = sa->request;
    proposal_offer(draft, &sa->ike->taste, use, request->spi);
    if (use == PROPOSAL_NEXT_CHILD)
        nonce_write(draft, &request->nonce);
    if (request->kex.group)
        kex_write(draft, &request->kex);
    narrowing_write(draft, PAYLOAD_TSI, &request->local);
    narrowing_write(draft, PAYLOAD_TSR, &request->remote);
}

uint16_t children_read_request(struct ike *ike, const struct payloads *payloads,
                               enum proposal_use use, struct terms *out)
{
    *out = (struct terms){.spi_in = chance_child_spi(ike)};
    uint16_t error = proposal_choose(payloads, &ike->taste, use, &out->proposal);
    if (error)
        return error;
    return narrowing_read(payloads->tsi, &out->remote) && narrowing_read(payloads->tsr, &out->local)
               ? 0
               : NOTIFY_TS_UNACCEPTABLE;
}

void children_write_selectors(struct draft *draft, const struct terms *terms)
{
    narrowing_write(draft, PAYLOAD_TSI, &terms->remote);
    narrowing_write(draft, PAYLOAD_TSR, &terms->local);
}

bool children_read_response(const struct ike *ike, const struct request *request,
                            const struct payloads *payloads, enum proposal_use use,
                            struct terms *out)
{
    *out = (struct terms){.ours = true, .spi_in = (uint32_t)request->spi};
    return proposal_check(payloads, &ike->taste, use, request->kex.group, &out->proposal) &&
           narrowing_read(payloads->tsi, &out->local) &&
           narrowing_read(payloads->tsr, &out->remote) &&
           narrowing_within(&out->local, &request->local) &&
           narrowing_within(&out->remote, &request->remote);
}

static void discard(struct party *party, struct child *child)
{
    party->ike->hooks.child_remove(party->ike->hooks.context, party->tunnel, child->keys.spi_in);
    OPENSSL_cleanse(child, sizeof *child);
}

/* Two sessions cannot fill the slots, so one is unused or lingers. */
static struct child *free_slot(struct party *party)
{
    struct child *oldest = NULL;
    for (struct child *child = party->children; child < end_of(party); child++) {
        if (child->state == CHILD_UNUSED)
            return child;
        if (child->state == CHILD_LINGERING && (!oldest || child->until < oldest->until))
            oldest = child;
    }
    if (!oldest)
        abort();
    discard(party, oldest);
    return oldest;
}

struct child *children_add(struct sa *sa, const struct terms *terms)
{
    struct ike *ike = sa->ike;
    struct tunnel_selectors everything = narrowing_everything();
    struct child *child = free_slot(sa->party);
    *child = (struct child){
        .state = CHILD_LIVE,
        .session = sa->session,
        .serial = ++ike->serial,
        .rekey_at = chance_rekey_time(ike, ike->child_ms),
        .expires = chance_end_time(ike, ike->child_ms),
        .keys = {.spi_in = terms->spi_in,
                 .spi_out = (uint32_t)terms->proposal.spi,
                 .cipher = terms->proposal.cipher == CIPHER_AES_GCM_16 ? TUNNEL_AES_256_GCM
                                                                       : TUNNEL_CHACHA20_POLY1305,
                 .local = terms->local,
                 .remote = terms->remote,
                 .narrowed = !narrowing_within(&everything, &terms->local) ||
                             !narrowing_within(&everything, &terms->remote)},
    };
    keying_child(sa, terms, &child->keys);
    ike->hooks.child_add(ike->hooks.context, sa->party->tunnel, &child->keys);
    return child;
}

void children_use(struct child *child)
{
    struct party *party = child->session->party;
    child->session->sender = child;
    child->used_since = party->ike->now;
    if (child->session == party->session)
        party->ike->hooks.child_use(party->ike->hooks.context, party->tunnel, &child->keys);
}

struct child *children_find(const struct session *session, uint32_t spi, bool inbound)
{
    for (struct child *child = session->party->children; child < end_of(session->party); child++)
        if (child->session == session &&
            (inbound ? child->keys.spi_in : child->keys.spi_out) == spi)
            return child;
    return NULL;
}

size_t children_count(const struct session *session, enum child_state state)
{
    size_t count = 0;
    for (struct child *child = session->party->children; child < end_of(session->party); child++)
        count += child->session == session && (state == CHILD_UNUSED || child->state == state);
    return count;
}

void children_replace(struct child *child)
{
    if (!child || child->state != CHILD_LIVE)
        return;
    child->state = CHILD_REPLACED;
    child->until = state_sooner(child->session->party->ike->now + IKE_REPLACED_MS, child->expires);
}

static void hand_over(struct session *session, const struct child *leaving)
{
    if (session->sender != leaving)
        return;
    struct child *newest = NULL;
    for (struct child *child = session->party->children; child < end_of(session->party); child++)
        if (child->session == session && child->state == CHILD_LIVE &&
            (!newest || child->serial > newest->serial))
            newest = child;
    session->sender = NULL;
    if (newest)
        children_use(newest);
}

void children_retire(struct child *child)
{
    struct session *session = child->session;
    child->state = CHILD_LINGERING;
    child->until = session->party->ike->now + IKE_LINGER_MS;
    child->session = NULL;
    hand_over(session, child);
}

void children_remove_all(struct party *party)
{
    for (struct child *child = party->children; child < end_of(party); child++)
        if (child->state != CHILD_UNUSED)
            discard(party, child);
}

void children_tick(struct party *party)
{
    for (struct child *child = party->children; child < end_of(party); child++) {
        if (child->state == CHILD_LINGERING && state_due(party->ike, child->until)) {
            discard(party, child);
        } else if ((child->state == CHILD_REPLACED && state_due(party->ike, child->until)) ||
                   (child->state == CHILD_LIVE && state_due(party->ike, child->expires))) {
            child->state = CHILD_DOOMED;
            hand_over(child->session, child);
        }
    }
}
