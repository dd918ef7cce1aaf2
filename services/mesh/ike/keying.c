#include "services/mesh/ike/keying.h"

#include <openssl/crypto.h>
#include <string.h>

#include "lib/base/memory.h"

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
    struct cursor parts[] = {nonce_bytes(&sa->nonce_i), nonce_bytes(&sa->nonce_r),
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

bool keying_sa(struct sa *sa, const struct sa *old, const struct kex *kex, struct cursor theirs)
{
    uint8_t shared[KEX_SECRET_SIZE], seed[PRF_SIZE_MAX];
    if (!kex_agree(kex, theirs, shared))
        return false;
    expand(sa, cursor_over(seed, make_seed(sa, old, cursor_over(shared, sizeof shared), seed)));
    OPENSSL_cleanse(shared, sizeof shared);
    OPENSSL_cleanse(seed, sizeof seed);
    return true;
}

void keying_child(const struct sa *sa, const struct terms *terms, struct tunnel_child *keys)
{
    uint8_t material[2 * TUNNEL_KEY_SIZE];
    struct cursor parts[] = {
        cursor_over(terms->shared, terms->proposal.group ? sizeof terms->shared : 0),
        terms->nonce_i, terms->nonce_r};
    prf_plus(sa->suite.prf, cursor_over(sa->sk_d, prf_size(sa->suite.prf)), parts, COUNT_OF(parts),
             material, sizeof material);
    memcpy(terms->ours ? keys->key_out : keys->key_in, material, TUNNEL_KEY_SIZE);
    memcpy(terms->ours ? keys->key_in : keys->key_out, material + TUNNEL_KEY_SIZE, TUNNEL_KEY_SIZE);
    OPENSSL_cleanse(material, sizeof material);
}
