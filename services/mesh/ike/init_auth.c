#include "services/mesh/ike/init_auth.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

#include "services/mesh/ike/crypto.h"
#include "services/mesh/ike/hybrid.h"

void init_auth_build_datagram(struct header header, const struct payload_writer *writer,
                              struct buffer *out)
{
    uint8_t front[MARKER_SIZE + HEADER_SIZE] = {0};
    header.first = writer->first;
    payloads_write_header(front + MARKER_SIZE, &header, HEADER_SIZE + writer->size);
    out->size = 0;
    buffer_add(out, front, sizeof front);
    buffer_add(out, writer->bytes, writer->size);
}

void init_auth_copy_datagram(const struct header *header, struct buffer *out)
{
    out->size = 0;
    buffer_add(out, (uint8_t[MARKER_SIZE]){0}, MARKER_SIZE);
    buffer_add(out, header->whole.next, header->whole.left);
}

/* RFC 7296 2.23 */
static void write_nat_hash(struct payload_writer *writer, uint16_t type, const struct sa *sa,
                           const struct tunnel_path *path)
{
    uint8_t input[16 + 16 + 2], hash[SHA_DIGEST_LENGTH];
    size_t size = address_size(&path->remote);
    memcpy(payloads_store(payloads_store(input, sa->spi_i, 8), sa->spi_r, 8), path->remote.bytes,
           size);
    payloads_store(input + 16 + size, path->port, 2);
    crypto_require(EVP_Digest(input, 16 + size + 2, hash, NULL, EVP_sha1(), NULL));
    payloads_add_notify(writer, type);
    payloads_add_bytes(writer, hash, sizeof hash);
}

void init_auth_write_init(struct payload_writer *writer, struct sa *sa, const struct kex *kex)
{
    const struct nonce *nonce = sa->initiator ? &sa->nonce_i : &sa->nonce_r;
    kex_write(writer, kex);
    nonce_write(writer, nonce);
    /* No packet comes from 0.0.0.0 port 0, so the peer sees a NAT and puts its ESP into UDP. */
    write_nat_hash(writer, NOTIFY_NAT_SOURCE, sa, &(struct tunnel_path){.remote.family = AF_INET});
    write_nat_hash(writer, NOTIFY_NAT_DESTINATION, sa, &sa->path);
    if (sa->initiator || sa->fragments)
        payloads_add_notify(writer, NOTIFY_FRAGMENTATION);
    if (sa->initiator ? sa->ike->algorithms.hybrid : sa->suite.additional != 0)
        payloads_add_notify(writer, NOTIFY_INTERMEDIATE);
    payloads_add_notify(writer, NOTIFY_SIGNATURE_HASHES);
    payloads_add_number(writer, HASH_IDENTITY, 2);
}

const char *init_auth_missing_feature(const struct payloads *payloads)
{
    if (!payloads->nat_source || !payloads->nat_destination)
        return "does not offer NAT traversal, which ESP in UDP needs";
    if (!payloads->identity_hash) /* RFC 8420 2 */
        return "does not offer Ed25519 signatures";
    return NULL;
}

void init_auth_write_id(struct payload_writer *writer, uint8_t type, const struct ident *id)
{
    payloads_add(writer, type);
    payloads_add_bytes(writer, id->bytes, id->size);
}

/* What one end signs (2.15). `id` is the body of its ID payload. The caller frees it. */
static struct buffer signed_octets(const struct sa *sa, bool of_initiator,
                                   const struct buffer *message, struct cursor id)
{
    const struct nonce *nonce = of_initiator ? &sa->nonce_r : &sa->nonce_i;
    size_t size = crypto_prf_size(sa->suite.prf);
    struct buffer octets = {0};
    buffer_add(&octets, message->data + MARKER_SIZE, message->size - MARKER_SIZE);
    buffer_add(&octets, nonce->bytes, nonce->size);
    crypto_prf(sa->suite.prf, cursor_over(of_initiator ? sa->sk_pi : sa->sk_pr, size), &id, 1,
               buffer_room(&octets, size));
    octets.size += size;
    hybrid_add_signed(sa, &octets);
    return octets;
}

void init_auth_sign(struct payload_writer *writer, const struct sa *sa)
{
    const struct ident *id = &sa->peer->local_id;
    const struct buffer *init = sa->initiator ? &sa->init_request : &sa->init_response;
    struct buffer octets = signed_octets(sa, sa->initiator, init, cursor_over(id->bytes, id->size));
    crypto_write_auth(writer, sa->ike->key, cursor_over(octets.data, octets.size));
    buffer_free(&octets);
}

bool init_auth_verify(const struct sa *sa, const struct ike_peer_state *peer,
                      const struct buffer *init, const struct payloads *payloads)
{
    struct buffer octets =
        signed_octets(sa, !sa->initiator, init, sa->initiator ? payloads->idr : payloads->idi);
    bool good = crypto_check_auth(payloads->auth, peer->key, cursor_over(octets.data, octets.size));
    buffer_free(&octets);
    return good;
}
