#include "services/mesh/ike/crypto.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"

void crypto_require(bool done)
{
    if (done)
        return;
    log_error("OpenSSL is out of memory, or lacks an algorithm that the mesh needs");
    exit(EXIT_FAILURE);
}

size_t crypto_prf_size(uint16_t prf)
{
    return prf == PRF_SHA384 ? 48 : 32;
}

static EVP_MAC_CTX *hmac_begin(uint16_t prf, struct cursor key)
{
    char digest[] = "SHA256";
    if (prf == PRF_SHA384)
        memcpy(digest, "SHA384", sizeof digest);
    OSSL_PARAM settings[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                             OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    crypto_require(mac && EVP_MAC_init(mac, key.next, key.left, settings));
    return mac;
}

static void hmac_update(EVP_MAC_CTX *mac, const struct cursor *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        crypto_require(!parts[i].left || EVP_MAC_update(mac, parts[i].next, parts[i].left));
}

static void hmac_finish(EVP_MAC_CTX *mac, uint8_t *out, size_t size)
{
    crypto_require(EVP_MAC_final(mac, out, &size, size));
    EVP_MAC_CTX_free(mac);
}

void crypto_prf(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
                uint8_t *out)
{
    EVP_MAC_CTX *mac = hmac_begin(prf, key);
    hmac_update(mac, parts, count);
    hmac_finish(mac, out, crypto_prf_size(prf));
}

void crypto_prf_plus(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
                     uint8_t *out, size_t size)
{
    uint8_t block[PRF_SIZE_MAX];
    size_t step = crypto_prf_size(prf);
    for (size_t done = 0; done < size; done += step) {
        uint8_t round = done / step + 1;
        EVP_MAC_CTX *mac = hmac_begin(prf, key);
        hmac_update(mac, &(struct cursor){.next = block, .left = done ? step : 0}, 1);
        hmac_update(mac, parts, count);
        hmac_update(mac, &(struct cursor){.next = &round, .left = 1}, 1);
        hmac_finish(mac, block, step);
        memcpy(out + done, block, size - done < step ? size - done : step);
    }
    OPENSSL_cleanse(block, sizeof block);
}

#define SIGNATURE_SIZE 64

/* Its length, then the AlgorithmIdentifier (RFC 8420 A.1). */
static const uint8_t ed25519[] = {7, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70};

void crypto_write_auth(struct payload_writer *writer, EVP_PKEY *key, struct cursor octets)
{
    uint8_t signature[SIGNATURE_SIZE];
    size_t size = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    crypto_require(context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) > 0 &&
                   EVP_DigestSign(context, signature, &size, octets.next, octets.left) > 0);
    EVP_MD_CTX_free(context);
    payloads_add(writer, PAYLOAD_AUTH);
    payloads_add_number(writer, AUTH_SIGNATURE << 24, 4);
    payloads_add_bytes(writer, ed25519, sizeof ed25519);
    payloads_add_bytes(writer, signature, sizeof signature);
}

bool crypto_check_auth(struct cursor auth, const uint8_t key[OVERLAY_KEY_SIZE],
                       struct cursor octets)
{
    uint8_t method = cursor_number(&auth, 4) >> 24;
    const uint8_t *algorithm = cursor_take(&auth, sizeof ed25519);
    if (method != AUTH_SIGNATURE || !algorithm || memcmp(algorithm, ed25519, sizeof ed25519) != 0 ||
        auth.left != SIGNATURE_SIZE)
        return false;
    EVP_PKEY *signer = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key, OVERLAY_KEY_SIZE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good = signer && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, signer) > 0 &&
                EVP_DigestVerify(context, auth.next, auth.left, octets.next, octets.left) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(signer);
    ERR_clear_error();
    return good;
}

struct nonce nonce_copy(struct cursor bytes)
{
    struct nonce copy = {.size = bytes.left};
    cursor_copy(&bytes, copy.bytes, copy.size);
    return copy;
}

struct cursor nonce_bytes(const struct nonce *nonce)
{
    return cursor_over(nonce->bytes, nonce->size);
}

void nonce_write(struct payload_writer *writer, const struct nonce *nonce)
{
    payloads_add(writer, PAYLOAD_NONCE);
    payloads_add_bytes(writer, nonce->bytes, nonce->size);
}

bool nonce_is_lower(struct cursor a, struct cursor b)
{
    int order = memcmp(a.next, b.next, a.left < b.left ? a.left : b.left);
    return order ? order < 0 : a.left < b.left;
}

struct cursor nonce_lower(struct cursor a, struct cursor b)
{
    return nonce_is_lower(a, b) ? a : b;
}
