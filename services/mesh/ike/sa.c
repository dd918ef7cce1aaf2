#include "services/mesh/ike/sa.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/peer_state.h"

static struct sas *list_of(struct sa *sa)
{
    return sa->peer ? &sa->peer->sas : &sa->ike->half_open;
}

/* However fast a peer rekeys or initiates, its old SAs stay bounded. Those whose responder failed
 * to authenticate go first, so that they push out none of the real peer's. */
static void make_room(struct ike_peer_state *peer)
{
    size_t count = 0;
    struct sa *sa, *oldest = NULL, *failed = NULL;
    TAILQ_FOREACH (sa, &peer->sas, link) {
        count += sa->state != SA_DEAD;
        if (!oldest && sa->state != SA_DEAD && sa->state != SA_ESTABLISHED)
            oldest = sa;
        if (!failed && sa->state == SA_CLOSING && sa->auth != AUTH_VERIFIED)
            failed = sa;
    }
    if (count >= IKE_SAS_MAX && oldest)
        (failed ? failed : oldest)->state = SA_DEAD;
}

static void link_sa(struct sa *sa, struct ike_peer_state *peer)
{
    sa->peer = peer;
    if (peer)
        make_room(peer);
    else
        sa->ike->counters.half_open++;
    TAILQ_INSERT_TAIL(list_of(sa), sa, link);
}

static void unlink_sa(struct sa *sa)
{
    TAILQ_REMOVE(list_of(sa), sa, link);
    sa->ike->counters.half_open -= !sa->peer;
}

struct sa *sa_new(struct ike *ike, struct ike_peer_state *peer, bool initiator, uint64_t spi)
{
    struct sa *sa = memory_zeroed(sizeof *sa);
    sa->ike = ike;
    sa->serial = ++ike->serial;
    sa->start = ike->now;
    sa->initiator = initiator;
    *(initiator ? &sa->spi_i : &sa->spi_r) = spi;
    LIST_INSERT_HEAD(&ike->buckets[spi % SA_BUCKETS], sa, bucket);
    link_sa(sa, peer);
    return sa;
}

void sa_free(struct sa *sa)
{
    unlink_sa(sa);
    LIST_REMOVE(sa, bucket);
    sa_free_request(sa->request);
    buffer_free(&sa->init_request);
    buffer_free(&sa->init_response);
    buffer_free(&sa->cookie);
    buffer_free(&sa->response);
    sk_payload_clear(&sa->requests);
    sk_payload_clear(&sa->responses);
    OPENSSL_cleanse(sa, sizeof *sa);
    free(sa);
}

struct sa *sa_find(const struct ike *ike, uint64_t spi)
{
    struct sa *sa;
    LIST_FOREACH (sa, &ike->buckets[spi % SA_BUCKETS], bucket)
        if ((sa->initiator ? sa->spi_i : sa->spi_r) == spi && sa->state != SA_DEAD)
            return sa;
    return NULL;
}

void sa_adopt(struct sa *sa, struct ike_peer_state *peer)
{
    unlink_sa(sa);
    link_sa(sa, peer);
}

void sa_enter(struct sa *sa, enum sa_state state, int64_t for_ms)
{
    sa->state = state;
    sa->until = sa->ike->now + for_ms;
}

void sa_cancel_attempts(struct ike_peer_state *peer)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &peer->sas, link)
        if (sa->state == SA_INITIATING || sa->state == SA_INTERMEDIATE_SENT ||
            sa->state == SA_AUTH_QUEUED)
            sa->state = SA_DEAD;
}

struct tunnel_path *sa_path(struct sa *sa)
{
    return sa->session ? &sa->session->path : &sa->path;
}

bool sa_may_retransmit(struct sa *sa, const struct tunnel_path *path)
{
    struct ratelimit *limit = &sa->retransmit_limit[peer_state_same_remote(path, sa_path(sa))];
    return state_allows(sa->ike, limit, IKE_REPEAT_RATE);
}

struct request *sa_begin_request(struct sa *sa, enum request_type type)
{
    sa->request = memory_zeroed(sizeof *sa->request);
    sa->request->type = type;
    return sa->request;
}

void sa_free_request(struct request *request)
{
    if (!request)
        return;
    buffer_free(&request->datagrams);
    kem_free(request->kem);
    OPENSSL_cleanse(request, sizeof *request);
    free(request);
}

bool sa_awaits(const struct sa *sa, enum request_type type)
{
    return sa->request && sa->request->type == type;
}

bool sa_is_rekeying(const struct sa *sa)
{
    return sa_awaits(sa, REQUEST_REKEY_IKE) || sa_awaits(sa, REQUEST_FOLLOWUP);
}

bool sa_lost_collision(const struct request *request, struct cursor theirs)
{
    return request->collision_nonce.size &&
           nonce_is_lower(nonce_lower(nonce_bytes(&request->nonce), theirs),
                          nonce_bytes(&request->collision_nonce));
}

/* Returns the size of SKEYSEED, which is made with the old SA's PRF if there is one. */
static size_t make_seed(const struct sa *sa, const struct sa *old, struct cursor shared,
                        struct cursor second, uint8_t seed[PRF_SIZE_MAX])
{
    uint8_t both[2 * NONCE_SIZE_MAX];
    memcpy(both, sa->nonce_i.bytes, sa->nonce_i.size);
    memcpy(both + sa->nonce_i.size, sa->nonce_r.bytes, sa->nonce_r.size);
    struct cursor nonces = cursor_over(both, sa->nonce_i.size + sa->nonce_r.size);
    uint16_t prf = (old ? old : sa)->suite.prf;
    if (old)
        crypto_prf(prf, cursor_over(old->sk_d, crypto_prf_size(prf)),
                   (struct cursor[]){shared, nonces, second}, 3, seed);
    else
        crypto_prf(prf, nonces, &shared, 1, seed);
    return crypto_prf_size(prf);
}

static void expand(struct sa *sa, struct cursor seed)
{
    uint8_t spis[16], material[3 * PRF_SIZE_MAX + 2 * TUNNEL_KEY_SIZE];
    payloads_store(payloads_store(spis, sa->spi_i, 8), sa->spi_r, 8);
    struct cursor parts[] = {nonce_bytes(&sa->nonce_i), nonce_bytes(&sa->nonce_r),
                             cursor_over(spis, sizeof spis)};
    size_t size = crypto_prf_size(sa->suite.prf);
    struct cursor keys = cursor_over(material, 3 * size + 2 * TUNNEL_KEY_SIZE);
    crypto_prf_plus(sa->suite.prf, seed, parts, COUNT_OF(parts), material, keys.left);
    cursor_copy(&keys, sa->sk_d, size);
    cursor_copy(&keys, (sa->initiator ? &sa->out : &sa->in)->bytes, TUNNEL_KEY_SIZE);
    cursor_copy(&keys, (sa->initiator ? &sa->in : &sa->out)->bytes, TUNNEL_KEY_SIZE);
    cursor_copy(&keys, sa->sk_pi, size);
    cursor_copy(&keys, sa->sk_pr, size);
    sa->in.cipher = sa->out.cipher = sa->suite.cipher;
    OPENSSL_cleanse(material, sizeof material);
}

void sa_derive_from(struct sa *sa, const struct sa *old, const uint8_t first[KEX_SECRET_SIZE],
                    const uint8_t *second)
{
    uint8_t seed[PRF_SIZE_MAX];
    size_t size = make_seed(sa, old, cursor_over(first, KEX_SECRET_SIZE),
                            cursor_over(second, second ? KEX_SECRET_SIZE : 0), seed);
    expand(sa, cursor_over(seed, size));
    OPENSSL_cleanse(seed, sizeof seed);
}

bool sa_derive_keys(struct sa *sa, const struct kex *kex, struct cursor theirs)
{
    uint8_t shared[KEX_SECRET_SIZE];
    if (!kex_agree(kex, theirs, shared))
        return false;
    sa_derive_from(sa, NULL, shared, NULL);
    OPENSSL_cleanse(shared, sizeof shared);
    return true;
}
