#include "services/mesh/ike/opening.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

#include "services/mesh/ike/libcrypto.h"
#include "services/mesh/ike/signature.h"

void opening_frame(struct header header, const struct draft *draft, struct buffer *out)
{
    uint8_t front[MARKER_SIZE + HEADER_SIZE] = {0};
    header.first = draft->first;
    payloads_write_header(front + MARKER_SIZE, &header, HEADER_SIZE + draft->size);
    out->size = 0;
    buffer_add(out, front, sizeof front);
    buffer_add(out, draft->bytes, draft->size);
}

void opening_keep(const struct header *header, struct buffer *out)
{
    out->size = 0;
    buffer_add(out, (uint8_t[MARKER_SIZE]){0}, MARKER_SIZE);
    buffer_add(out, header->whole.next, header->whole.left);
}

/* RFC 7296 2.23 */
static void write_nat_hash(struct draft *draft, uint16_t type, const struct sa *sa,
                           const struct tunnel_path *path)
{
    uint8_t input[16 + 16 + 2], hash[SHA_DIGEST_LENGTH];
    size_t size = address_size(&path->remote);
    memcpy(draft_store(draft_store(input, sa->spi_i, 8), sa->spi_r, 8), path->remote.bytes, size);
    draft_store(input + 16 + size, path->port, 2);
    libcrypto_require(EVP_Digest(input, 16 + size + 2, hash, NULL, EVP_sha1(), NULL));
    draft_notify(draft, type);
    draft_bytes(draft, hash, sizeof hash);
}

void opening_write(struct draft *draft, struct sa *sa, const struct kex *kex)
{
    const struct nonce *nonce = sa->initiator ? &sa->nonce_i : &sa->nonce_r;
    kex_write(draft, kex);
    nonce_write(draft, nonce);
    /* No packet comes from 0.0.0.0 port 0, so the peer sees a NAT and puts its ESP into UDP. */
    write_nat_hash(draft, NOTIFY_NAT_SOURCE, sa, &(struct tunnel_path){.remote.family = AF_INET});
    write_nat_hash(draft, NOTIFY_NAT_DESTINATION, sa, &sa->path);
    if (sa->initiator || sa->fragments)
        draft_notify(draft, NOTIFY_FRAGMENTATION);
    draft_notify(draft, NOTIFY_SIGNATURE_HASHES);
    draft_number(draft, HASH_IDENTITY, 2);
}

const char *opening_lack(const struct payloads *payloads)
{
    if (!payloads->nat_source || !payloads->nat_destination)
        return "does not offer NAT traversal, which ESP in UDP needs";
    if (!payloads->identity_hash) /* RFC 8420 2 */
        return "does not offer Ed25519 signatures";
    return NULL;
}

void opening_write_id(struct draft *draft, uint8_t type, const struct ident *id)
{
    draft_payload(draft, type);
    draft_bytes(draft, id->bytes, id->size);
}

/* What one end signs (2.15). `id` is the body of its ID payload. The caller frees it. */
static struct buffer signed_octets(const struct sa *sa, bool of_initiator,
                                   const struct buffer *message, struct cursor id)
{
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

void opening_write_proof(struct draft *draft, const struct sa *sa)
{
    const struct ident *id = &sa->party->local_id;
    const struct buffer *init = sa->initiator ? &sa->init_request : &sa->init_response;
    struct buffer octets = signed_octets(sa, sa->initiator, init, cursor_over(id->bytes, id->size));
    signature_write(draft, sa->ike->key, cursor_over(octets.data, octets.size));
    buffer_free(&octets);
}

bool opening_check_proof(const struct sa *sa, const struct party *party, const struct buffer *init,
                         const struct payloads *payloads)
{
    struct buffer octets =
        signed_octets(sa, !sa->initiator, init, sa->initiator ? payloads->idr : payloads->idi);
    bool good = signature_check(payloads->auth, party->key, cursor_over(octets.data, octets.size));
    buffer_free(&octets);
    return good;
}
