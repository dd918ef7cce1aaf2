#include "services/mesh/ike/hybrid.h"

#include <openssl/crypto.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/sa.h"

#define INTERMEDIATE_ID 1 /* there is one such exchange, and IKE_AUTH is the next */
#define PAYLOAD_HEADER_SIZE 4

static void write_value(struct payload_writer *writer, const uint8_t *value, size_t size)
{
    payloads_add(writer, PAYLOAD_KE);
    payloads_add_number(writer, (uint32_t)GROUP_MLKEM768 << 16, 4);
    payloads_add_bytes(writer, value, size);
}

void hybrid_write_request(struct payload_writer *writer, struct request *request)
{
    uint8_t key[KEM_KEY_SIZE];
    request->kem = kem_new(key);
    write_value(writer, key, sizeof key);
}

bool hybrid_write_response(struct payload_writer *writer, const struct payloads *request,
                           uint8_t shared[KEX_SECRET_SIZE])
{
    uint8_t ciphertext[KEM_CIPHERTEXT_SIZE];
    if (request->group != GROUP_MLKEM768 || !kem_encapsulate(request->ke, ciphertext, shared))
        return false;
    write_value(writer, ciphertext, sizeof ciphertext);
    return true;
}

bool hybrid_read_response(const struct request *request, const struct payloads *response,
                          uint8_t shared[KEX_SECRET_SIZE])
{
    return response->group == GROUP_MLKEM768 && kem_decapsulate(request->kem, response->ke, shared);
}

/* The message counts as if it were whole and not encrypted, with no IV, padding or tag. The key is
 * of the set that protects it. */
static void digest_message(struct sa *sa, uint8_t flags, uint8_t first, struct cursor plain)
{
    uint8_t front[HEADER_SIZE + PAYLOAD_HEADER_SIZE];
    struct header header = {sa->spi_i,      sa->spi_r,
                            PAYLOAD_SK,     .exchange = EXCHANGE_INTERMEDIATE,
                            .flags = flags, .id = INTERMEDIATE_ID};
    payloads_write_header(front, &header, sizeof front + plain.left);
    payloads_store(payloads_store(front + HEADER_SIZE, first, 1), PAYLOAD_HEADER_SIZE + plain.left,
                   3);
    bool request = !(flags & FLAG_RESPONSE);
    struct cursor parts[] = {cursor_over(front, sizeof front), plain};
    crypto_prf(sa->suite.prf,
               cursor_over(request ? sa->sk_pi : sa->sk_pr, crypto_prf_size(sa->suite.prf)), parts,
               COUNT_OF(parts), request ? sa->int_auth_i : sa->int_auth_r);
}

/* RFC 9370 2.2.2 */
static void update_keys(struct sa *sa, uint8_t shared[KEX_SECRET_SIZE])
{
    sa->first_in = sa->in;
    sa_derive_from(sa, sa, shared, NULL);
    OPENSSL_cleanse(shared, KEX_SECRET_SIZE);
    sa->intermediate_done = true;
}

void hybrid_request(struct sa *sa)
{
    struct payload_writer writer = {0};
    hybrid_write_request(&writer, sa_begin_request(sa, REQUEST_INTERMEDIATE));
    digest_message(sa, FLAG_INITIATOR, writer.first, cursor_over(writer.bytes, writer.size));
    exchange_request(sa, &writer);
}

bool hybrid_finish(struct sa *sa, const struct header *header, const struct sk_payload *message,
                   const struct payloads *payloads)
{
    uint8_t shared[KEX_SECRET_SIZE];
    struct request *request = exchange_finish(sa);
    bool good = payloads && !payloads->error && !payloads->unsupported &&
                hybrid_read_response(request, payloads, shared);
    sa_free_request(request);
    if (good) {
        digest_message(sa, header->flags, message->first, message->plain);
        update_keys(sa, shared);
    }
    return good;
}

void hybrid_respond(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                    const struct sk_payload *message, const struct payloads *payloads)
{
    uint8_t shared[KEX_SECRET_SIZE];
    struct payload_writer writer = {0};
    uint8_t unsupported = payloads ? payloads->unsupported : 0;
    bool good = payloads && !unsupported && hybrid_write_response(&writer, payloads, shared);
    if (!good) {
        payloads_add_notify(&writer, unsupported ? NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD
                                                 : NOTIFY_INVALID_SYNTAX);
        payloads_add_number(&writer, unsupported, unsupported ? 1 : 0);
    }
    exchange_respond(sa, header, path, &writer);
    if (!good) {
        sa->state = SA_CLOSED;
        return;
    }
    digest_message(sa, header->flags, message->first, message->plain);
    digest_message(sa, FLAG_RESPONSE, writer.first, cursor_over(writer.bytes, writer.size));
    update_keys(sa, shared);
}

void hybrid_add_signed(const struct sa *sa, struct buffer *octets)
{
    if (!sa->intermediate_done)
        return;
    uint8_t auth_id[4];
    payloads_store(auth_id, INTERMEDIATE_ID + 1, sizeof auth_id);
    buffer_add(octets, sa->int_auth_i, crypto_prf_size(sa->suite.prf));
    buffer_add(octets, sa->int_auth_r, crypto_prf_size(sa->suite.prf));
    buffer_add(octets, auth_id, sizeof auth_id);
}
