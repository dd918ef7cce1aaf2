#include "services/mesh/ike/signature.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

#include "services/mesh/ike/libcrypto.h"

#define SIGNATURE_SIZE 64

/* Its length, then the AlgorithmIdentifier (RFC 8420 A.1). */
static const uint8_t ed25519[] = {7, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70};

void signature_write(struct draft *draft, EVP_PKEY *key, struct cursor octets)
{
    uint8_t signature[SIGNATURE_SIZE];
    size_t size = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    libcrypto_require(context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) > 0 &&
                      EVP_DigestSign(context, signature, &size, octets.next, octets.left) > 0);
    EVP_MD_CTX_free(context);
    draft_payload(draft, PAYLOAD_AUTH);
    draft_number(draft, AUTH_SIGNATURE << 24, 4);
    draft_bytes(draft, ed25519, sizeof ed25519);
    draft_bytes(draft, signature, sizeof signature);
}

bool signature_check(struct cursor auth, const uint8_t key[OVERLAY_KEY_SIZE], struct cursor octets)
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
