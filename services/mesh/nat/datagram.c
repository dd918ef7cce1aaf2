#include "services/mesh/nat/datagram.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <stdlib.h>
#include <string.h>

#define ZEROS 12
#define TAG_SIZE 16
#define TAG_AT (DATAGRAM_SIZE - TAG_SIZE)

EVP_PKEY *datagram_new_secret(uint8_t public_key[SIGNAL_KEY_SIZE])
{
    EVP_PKEY *secret = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
    if (!secret || !EVP_PKEY_get_raw_public_key(secret, public_key, &(size_t){SIGNAL_KEY_SIZE}))
        abort();
    return secret;
}

/* HKDF (RFC 5869), with the sender's public key to tell the directions apart. */
static void expand(uint8_t shared[SIGNAL_KEY_SIZE], const uint8_t sender[SIGNAL_KEY_SIZE],
                   struct datagram_key *out)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, shared, SIGNAL_KEY_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)sender, SIGNAL_KEY_SIZE),
        OSSL_PARAM_construct_end()};
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    if (!context || EVP_KDF_derive(context, (uint8_t *)out, sizeof *out, parameters) != 1)
        abort();
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
}

bool datagram_derive_keys(EVP_PKEY *secret, const uint8_t ours[SIGNAL_KEY_SIZE],
                          const uint8_t theirs[SIGNAL_KEY_SIZE], struct datagram_key *sending,
                          struct datagram_key *receiving)
{
    uint8_t shared[SIGNAL_KEY_SIZE];
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs, SIGNAL_KEY_SIZE);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(secret, NULL);
    bool ok = peer && context && memcmp(ours, theirs, SIGNAL_KEY_SIZE) != 0 &&
              EVP_PKEY_derive_init(context) == 1 && EVP_PKEY_derive_set_peer(context, peer) == 1 &&
              EVP_PKEY_derive(context, shared, &(size_t){sizeof shared}) == 1;
    if (ok) {
        expand(shared, ours, sending);
        expand(shared, theirs, receiving);
    }
    OPENSSL_cleanse(shared, sizeof shared);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    return ok;
}

bool datagram_is_probe(struct cursor bytes)
{
    return bytes.left == DATAGRAM_SIZE && memcmp(bytes.next, (uint8_t[ZEROS]){0}, ZEROS) == 0;
}

static void make_tag(const uint8_t *bytes, const struct datagram_key *key, uint8_t out[TAG_SIZE])
{
    uint8_t whole[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), key->secret, sizeof key->secret, bytes, TAG_AT, whole, NULL))
        abort();
    memcpy(out, whole, TAG_SIZE);
}

void datagram_write(const struct datagram *datagram, const struct datagram_key *key,
                    uint8_t out[DATAGRAM_SIZE])
{
    uint8_t fields[] = {datagram->reply, (uint8_t)datagram->rank, datagram->candidate,
                        datagram->copy};
    _Static_assert(ZEROS + sizeof key->id + sizeof fields == TAG_AT, "the layout");
    memset(out, 0, ZEROS);
    memcpy(out + ZEROS, key->id, sizeof key->id);
    memcpy(out + ZEROS + sizeof key->id, fields, sizeof fields);
    make_tag(out, key, out + TAG_AT);
}

bool datagram_read(struct cursor bytes, const struct datagram_key *key, struct datagram *out)
{
    const uint8_t *start = bytes.next;
    uint8_t tag[TAG_SIZE];
    if (!datagram_is_probe(bytes))
        return false;
    cursor_take(&bytes, ZEROS);
    if (memcmp(cursor_take(&bytes, sizeof key->id), key->id, sizeof key->id) != 0)
        return false;
    *out = (struct datagram){.reply = cursor_number(&bytes, 1)};
    uint64_t rank = cursor_number(&bytes, 1);
    out->rank = rank < NAT_RANK_FORBIDDEN ? (enum nat_rank)rank : NAT_RANK_FORBIDDEN;
    out->candidate = (uint8_t)cursor_number(&bytes, 1);
    out->copy = (uint8_t)cursor_number(&bytes, 1);
    make_tag(start, key, tag);
    return CRYPTO_memcmp(tag, cursor_take(&bytes, TAG_SIZE), TAG_SIZE) == 0;
}
