#include "services/mesh/ike/sa.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

static struct sas *list_of(struct sa *sa)
{
    return sa->party ? &sa->party->sas : &sa->ike->strangers;
}

/* However fast a peer rekeys or dials, what is left of its old SAs stays bounded. */
static void make_room(struct party *party)
{
    size_t count = 0;
    struct sa *sa, *oldest = NULL;
    TAILQ_FOREACH (sa, &party->sas, link) {
        count += sa->state != SA_GONE;
        if (!oldest && sa->state != SA_GONE && sa->state != SA_LIVE)
            oldest = sa;
    }
    if (count >= IKE_SAS_MAX && oldest)
        oldest->state = SA_GONE;
}

static void join(struct sa *sa, struct party *party)
{
    sa->party = party;
    if (party)
        make_room(party);
    else
        sa->ike->counters.half_open++;
    TAILQ_INSERT_TAIL(list_of(sa), sa, link);
}

static void leave(struct sa *sa)
{
    TAILQ_REMOVE(list_of(sa), sa, link);
    sa->ike->counters.half_open -= !sa->party;
}

struct sa *sa_new(struct ike *ike, struct party *party, bool initiator, uint64_t spi)
{
    struct sa *sa = memory_zeroed(sizeof *sa);
    sa->ike = ike;
    sa->serial = ++ike->serial;
    sa->start = ike->now;
    sa->initiator = initiator;
    *(initiator ? &sa->spi_i : &sa->spi_r) = spi;
    LIST_INSERT_HEAD(&ike->buckets[spi % SA_BUCKETS], sa, bucket);
    join(sa, party);
    return sa;
}

void sa_free(struct sa *sa)
{
    leave(sa);
    LIST_REMOVE(sa, bucket);
    sa_free_request(sa->request);
    buffer_free(&sa->init_request);
    buffer_free(&sa->init_response);
    buffer_free(&sa->cookie);
    buffer_free(&sa->response);
    envelope_clear(&sa->requests);
    envelope_clear(&sa->responses);
    OPENSSL_cleanse(sa, sizeof *sa);
    free(sa);
}

struct sa *sa_find(const struct ike *ike, uint64_t spi)
{
    struct sa *sa;
    LIST_FOREACH (sa, &ike->buckets[spi % SA_BUCKETS], bucket)
        if ((sa->initiator ? sa->spi_i : sa->spi_r) == spi && sa->state != SA_GONE)
            return sa;
    return NULL;
}

void sa_adopt(struct sa *sa, struct party *party)
{
    leave(sa);
    join(sa, party);
}

void sa_enter(struct sa *sa, enum sa_state state, int64_t for_ms)
{
    sa->state = state;
    sa->until = sa->ike->now + for_ms;
}

struct tunnel_path *sa_path(struct sa *sa)
{
    return sa->session ? &sa->session->path : &sa->path;
}

struct request *sa_begin_request(struct sa *sa, enum purpose purpose)
{
    sa->request = memory_zeroed(sizeof *sa->request);
    sa->request->purpose = purpose;
    return sa->request;
}

void sa_free_request(struct request *request)
{
    if (!request)
        return;
    buffer_free(&request->datagrams);
    OPENSSL_cleanse(request, sizeof *request);
    free(request);
}

bool sa_asks(const struct sa *sa, enum purpose purpose)
{
    return sa->request && sa->request->purpose == purpose;
}

/* Returns the size of SKEYSEED, which is made with the old SA's PRF if there is one. */
static size_t make_seed(const struct sa *sa, const struct sa *old, struct cursor shared,
                        uint8_t seed[PRF_SIZE_MAX])
{
    uint8_t both[2 * NONCE_SIZE_MAX];
    memcpy(both, sa->nonce_i.bytes, sa->nonce_i.size);
    memcpy(both + sa->nonce_i.size, sa->nonce_r.bytes, sa->nonce_r.size);
    struct cursor nonces = cursor_over(both, sa->nonce_i.size + sa->nonce_r.size);
    uint16_t prf = (old ? old : sa)->suite.prf;
    if (old)
        prf_once(prf, cursor_over(old->sk_d, prf_size(prf)), (struct cursor[]){shared, nonces}, 2,
                 seed);
    else
        prf_once(prf, nonces, &shared, 1, seed);
    return prf_size(prf);
}

static void expand(struct sa *sa, struct cursor seed)
{
    uint8_t spis[16], material[3 * PRF_SIZE_MAX + 2 * TUNNEL_KEY_SIZE];
    draft_store(draft_store(spis, sa->spi_i, 8), sa->spi_r, 8);
    struct cursor parts[] = {state_nonce(&sa->nonce_i), state_nonce(&sa->nonce_r),
                             cursor_over(spis, sizeof spis)};
    size_t size = prf_size(sa->suite.prf);
    struct cursor keys = cursor_over(material, 3 * size + 2 * TUNNEL_KEY_SIZE);
    prf_plus(sa->suite.prf, seed, parts, COUNT_OF(parts), material, keys.left);
    cursor_copy(&keys, sa->sk_d, size);
    cursor_copy(&keys, (sa->initiator ? &sa->out : &sa->in)->bytes, TUNNEL_KEY_SIZE);
    cursor_copy(&keys, (sa->initiator ? &sa->in : &sa->out)->bytes, TUNNEL_KEY_SIZE);
    cursor_copy(&keys, sa->sk_pi, size);
    cursor_copy(&keys, sa->sk_pr, size);
    sa->in.cipher = sa->out.cipher = sa->suite.cipher;
    OPENSSL_cleanse(material, sizeof material);
}

bool sa_derive(struct sa *sa, const struct sa *old, const struct kex *kex, struct cursor theirs)
{
    uint8_t shared[KEX_SECRET_SIZE], seed[PRF_SIZE_MAX];
    if (!kex_agree(kex, theirs, shared))
        return false;
    expand(sa, cursor_over(seed, make_seed(sa, old, cursor_over(shared, sizeof shared), seed)));
    OPENSSL_cleanse(shared, sizeof shared);
    OPENSSL_cleanse(seed, sizeof seed);
    return true;
}

struct buffer sa_signed_octets(const struct sa *sa, bool of_initiator, struct cursor id)
{
    const struct buffer *message = of_initiator ? &sa->init_request : &sa->init_response;
    const struct nonce *nonce = of_initiator ? &sa->nonce_r : &sa->nonce_i;
    size_t size = prf_size(sa->suite.prf);
    struct buffer octets = {0};
    buffer_add(&octets, message->data + MARKER_SIZE, message->size - MARKER_SIZE);
    buffer_add(&octets, nonce->bytes, nonce->size);
    prf_once(sa->suite.prf, cursor_over(of_initiator ? sa->sk_pi : sa->sk_pr, size), &id, 1,
             buffer_room(&octets, size));
    octets.size += size;
    return octets;
}

struct nonce sa_copy_nonce(struct cursor nonce)
{
    struct nonce copy = {.size = nonce.left};
    cursor_copy(&nonce, copy.bytes, copy.size);
    return copy;
}

static bool is_lower(struct cursor a, struct cursor b)
{
    int order = memcmp(a.next, b.next, a.left < b.left ? a.left : b.left);
    return order ? order < 0 : a.left < b.left;
}

struct cursor sa_lower_nonce(struct cursor a, struct cursor b)
{
    return is_lower(a, b) ? a : b;
}

bool sa_request_lost(const struct request *request, struct cursor theirs)
{
    return request->rival.size && is_lower(sa_lower_nonce(state_nonce(&request->nonce), theirs),
                                           state_nonce(&request->rival));
}
