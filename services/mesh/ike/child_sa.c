#include "services/mesh/ike/child_sa.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/traffic_selectors.h"

static const struct child_sa *end_of(const struct ike_peer_state *peer)
{
    return peer->children + IKE_CHILDREN_MAX;
}

void child_sa_write_request(struct payload_writer *writer, const struct sa *sa,
                            enum proposal_use use)
{
    const struct request *request = sa->request;
    proposal_offer(writer, &sa->ike->algorithms, use, request->spi);
    if (use == PROPOSAL_REKEY_CHILD)
        nonce_write(writer, &request->nonce);
    if (request->kex.group)
        kex_write(writer, &request->kex);
    traffic_selectors_write(writer, PAYLOAD_TSI, &request->local);
    traffic_selectors_write(writer, PAYLOAD_TSR, &request->remote);
}

uint16_t child_sa_read_request(struct ike *ike, const struct payloads *payloads,
                               enum proposal_use use, struct child_sa_params *out)
{
    *out = (struct child_sa_params){.spi_in = random_child_spi(ike)};
    uint16_t error = proposal_choose(payloads, &ike->algorithms, use, &out->proposal);
    if (error)
        return error;
    bool readable = traffic_selectors_read(payloads->tsi, &out->remote) &&
                    traffic_selectors_read(payloads->tsr, &out->local);
    return readable ? 0 : NOTIFY_TS_UNACCEPTABLE;
}

void child_sa_write_selectors(struct payload_writer *writer, const struct child_sa_params *params)
{
    traffic_selectors_write(writer, PAYLOAD_TSI, &params->remote);
    traffic_selectors_write(writer, PAYLOAD_TSR, &params->local);
}

bool child_sa_read_response(const struct ike *ike, const struct request *request,
                            const struct payloads *payloads, enum proposal_use use,
                            struct child_sa_params *out)
{
    *out = (struct child_sa_params){.ours = true, .spi_in = (uint32_t)request->spi};
    return proposal_check(payloads, &ike->algorithms, use, request->kex.group, &out->proposal) &&
           traffic_selectors_read(payloads->tsi, &out->local) &&
           traffic_selectors_read(payloads->tsr, &out->remote) &&
           traffic_selectors_within(&out->local, &request->local) &&
           traffic_selectors_within(&out->remote, &request->remote);
}

static void discard(struct ike_peer_state *peer, struct child_sa *child)
{
    peer->ike->hooks.child_remove(peer->ike->hooks.context, peer->tunnel, child->keys.spi_in);
    OPENSSL_cleanse(child, sizeof *child);
}

/* Two sessions cannot fill the slots, so one is unused or lingers. */
static struct child_sa *free_slot(struct ike_peer_state *peer)
{
    struct child_sa *oldest = NULL;
    for (struct child_sa *child = peer->children; child < end_of(peer); child++) {
        if (child->state == CHILD_UNUSED)
            return child;
        if (child->state == CHILD_LINGERING && (!oldest || child->until < oldest->until))
            oldest = child;
    }
    if (!oldest)
        abort();
    discard(peer, oldest);
    return oldest;
}

/* RFC 7296 2.17 */
static void derive_keys(const struct sa *sa, const struct child_sa_params *params,
                        struct tunnel_child *keys)
{
    uint8_t material[2 * TUNNEL_KEY_SIZE];
    struct cursor parts[] = {
        cursor_over(params->shared, params->proposal.group ? sizeof params->shared : 0),
        params->nonce_i, params->nonce_r};
    crypto_prf_plus(sa->suite.prf, cursor_over(sa->sk_d, crypto_prf_size(sa->suite.prf)), parts,
                    COUNT_OF(parts), material, sizeof material);
    memcpy(params->ours ? keys->key_out : keys->key_in, material, TUNNEL_KEY_SIZE);
    memcpy(params->ours ? keys->key_in : keys->key_out, material + TUNNEL_KEY_SIZE,
           TUNNEL_KEY_SIZE);
    OPENSSL_cleanse(material, sizeof material);
}

struct child_sa *child_sa_add(struct sa *sa, const struct child_sa_params *params)
{
    struct ike *ike = sa->ike;
    struct tunnel_selectors everything = traffic_selectors_all();
    struct child_sa *child = free_slot(sa->peer);
    *child = (struct child_sa){
        .state = CHILD_INSTALLED,
        .session = sa->session,
        .serial = ++ike->serial,
        .rekey_at = random_rekey_time(ike, ike->child_ms),
        .expires = state_expiry_time(ike, ike->child_ms),
        .keys = {.spi_in = params->spi_in,
                 .spi_out = (uint32_t)params->proposal.spi,
                 .cipher = params->proposal.cipher == CIPHER_AES_GCM_16 ? TUNNEL_AES_256_GCM
                                                                        : TUNNEL_CHACHA20_POLY1305,
                 .local = params->local,
                 .remote = params->remote,
                 .narrowed = !traffic_selectors_within(&everything, &params->local) ||
                             !traffic_selectors_within(&everything, &params->remote)},
    };
    derive_keys(sa, params, &child->keys);
    ike->hooks.child_add(ike->hooks.context, sa->peer->tunnel, &child->keys);
    return child;
}

void child_sa_use(struct child_sa *child)
{
    struct ike_peer_state *peer = child->session->peer;
    child->session->sender = child;
    child->used_since = peer->ike->now;
    if (child->session == peer->session)
        peer->ike->hooks.child_use(peer->ike->hooks.context, peer->tunnel, &child->keys);
}

struct child_sa *child_sa_find(const struct session *session, uint32_t spi, bool inbound)
{
    for (struct child_sa *child = session->peer->children; child < end_of(session->peer); child++)
        if (child->session == session &&
            (inbound ? child->keys.spi_in : child->keys.spi_out) == spi)
            return child;
    return NULL;
}

size_t child_sa_count(const struct session *session, enum child_state state)
{
    size_t count = 0;
    for (struct child_sa *child = session->peer->children; child < end_of(session->peer); child++)
        count += child->session == session && (state == CHILD_UNUSED || child->state == state);
    return count;
}

void child_sa_mark_rekeyed(struct child_sa *child)
{
    if (!child || child->state != CHILD_INSTALLED)
        return;
    child->state = CHILD_REKEYED;
    child->until = state_min(child->session->peer->ike->now + IKE_REKEYED_MS, child->expires);
}

static void replace_sender(struct session *session, const struct child_sa *leaving)
{
    if (session->sender != leaving)
        return;
    struct child_sa *newest = NULL;
    for (struct child_sa *child = session->peer->children; child < end_of(session->peer); child++)
        if (child->session == session && child->state == CHILD_INSTALLED &&
            (!newest || child->serial > newest->serial))
            newest = child;
    session->sender = NULL;
    if (newest)
        child_sa_use(newest);
}

void child_sa_deleted(struct child_sa *child)
{
    struct session *session = child->session;
    child->state = CHILD_LINGERING;
    child->until = session->peer->ike->now + IKE_LINGER_MS;
    child->session = NULL;
    replace_sender(session, child);
}

void child_sa_remove_all(struct ike_peer_state *peer)
{
    for (struct child_sa *child = peer->children; child < end_of(peer); child++)
        if (child->state != CHILD_UNUSED)
            discard(peer, child);
}

void child_sa_tick(struct ike_peer_state *peer)
{
    for (struct child_sa *child = peer->children; child < end_of(peer); child++) {
        if (child->state == CHILD_LINGERING && state_due(peer->ike, child->until)) {
            discard(peer, child);
        } else if ((child->state == CHILD_REKEYED && state_due(peer->ike, child->until)) ||
                   (child->state == CHILD_INSTALLED && state_due(peer->ike, child->expires))) {
            child->state = CHILD_DELETE_DUE;
            replace_sender(child->session, child);
        }
    }
}
