#include "services/mesh/ike/prf.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <string.h>

#include "services/mesh/ike/libcrypto.h"
#include "services/mesh/ike/registry.h"

size_t prf_size(uint16_t prf)
{
    return prf == PRF_SHA384 ? 48 : 32;
}

static EVP_MAC_CTX *begin(uint16_t prf, struct cursor key)
{
    char digest[] = "SHA256";
    if (prf == PRF_SHA384)
        memcpy(digest, "SHA384", sizeof digest);
    OSSL_PARAM settings[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                             OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    libcrypto_require(mac && EVP_MAC_init(mac, key.next, key.left, settings));
    return mac;
}

static void feed(EVP_MAC_CTX *mac, const struct cursor *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        libcrypto_require(!parts[i].left || EVP_MAC_update(mac, parts[i].next, parts[i].left));
}

static void finish(EVP_MAC_CTX *mac, uint8_t *out, size_t size)
{
    libcrypto_require(EVP_MAC_final(mac, out, &size, size));
    EVP_MAC_CTX_free(mac);
}

void prf_once(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
              uint8_t *out)
{
    EVP_MAC_CTX *mac = begin(prf, key);
    feed(mac, parts, count);
    finish(mac, out, prf_size(prf));
}

void prf_plus(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
              uint8_t *out, size_t size)
{
    uint8_t block[PRF_SIZE_MAX];
    size_t step = prf_size(prf);
    for (size_t done = 0; done < size; done += step) {
        uint8_t round = done / step + 1;
        EVP_MAC_CTX *mac = begin(prf, key);
        feed(mac, &(struct cursor){.next = block, .left = done ? step : 0}, 1);
        feed(mac, parts, count);
        feed(mac, &(struct cursor){.next = &round, .left = 1}, 1);
        finish(mac, block, step);
        memcpy(out + done, block, size - done < step ? size - done : step);
    }
    OPENSSL_cleanse(block, sizeof block);
}
