#include "services/mesh/ike/kex.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <string.h>

#include "services/mesh/ike/crypto.h"

#define POINT_SIZE 65 /* OpenSSL's form has a byte before x and y */

static size_t value_size(uint16_t group)
{
    return group == GROUP_P256 ? 64 : 32;
}

static BIGNUM *scalar(const struct kex *kex)
{
    BIGNUM *number = BN_secure_new();
    crypto_require(number && BN_bin2bn(kex->secret, sizeof kex->secret, number));
    BN_set_flags(number, BN_FLG_CONSTTIME);
    return number;
}

static bool prepare_p256(struct kex *kex)
{
    EC_GROUP *curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = curve ? EC_POINT_new(curve) : NULL;
    crypto_require(point);
    BIGNUM *secret = scalar(kex);
    bool usable = !BN_is_zero(secret) && BN_cmp(secret, EC_GROUP_get0_order(curve)) < 0;
    if (usable) {
        uint8_t bytes[POINT_SIZE];
        crypto_require(EC_POINT_mul(curve, point, secret, NULL, NULL, NULL) &&
                       EC_POINT_point2oct(curve, point, POINT_CONVERSION_UNCOMPRESSED, bytes,
                                          sizeof bytes, NULL) == sizeof bytes);
        memcpy(kex->value, bytes + 1, sizeof kex->value);
    }
    BN_clear_free(secret);
    EC_POINT_free(point);
    EC_GROUP_free(curve);
    return usable;
}

bool kex_prepare(struct kex *kex)
{
    if (kex->group == GROUP_P256)
        return prepare_p256(kex);
    size_t size = value_size(kex->group);
    EVP_PKEY *key =
        EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, kex->secret, sizeof kex->secret);
    crypto_require(key && EVP_PKEY_get_raw_public_key(key, kex->value, &size));
    EVP_PKEY_free(key);
    return true;
}

void kex_write(struct payload_writer *writer, const struct kex *kex)
{
    payloads_add(writer, PAYLOAD_KE);
    payloads_add_number(writer, (uint32_t)kex->group << 16, 4);
    payloads_add_bytes(writer, kex->value, value_size(kex->group));
}

/* NULL if OpenSSL refuses the key, as it does a point that is off the curve. */
static EVP_PKEY *import(const char *type, OSSL_PARAM_BLD *parts)
{
    OSSL_PARAM *settings = OSSL_PARAM_BLD_to_param(parts);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;
    crypto_require(settings && context && EVP_PKEY_fromdata_init(context) > 0);
    EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, settings);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(settings);
    return key;
}

/* `own` is NULL for the peer's key. */
static EVP_PKEY *import_p256(const uint8_t *value, const struct kex *own)
{
    uint8_t point[POINT_SIZE] = {POINT_CONVERSION_UNCOMPRESSED};
    memcpy(point + 1, value, sizeof point - 1);
    BIGNUM *secret = own ? scalar(own) : NULL;
    OSSL_PARAM_BLD *parts = OSSL_PARAM_BLD_new();
    crypto_require(
        parts && OSSL_PARAM_BLD_push_utf8_string(parts, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) &&
        OSSL_PARAM_BLD_push_octet_string(parts, OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point) &&
        (!secret || OSSL_PARAM_BLD_push_BN(parts, OSSL_PKEY_PARAM_PRIV_KEY, secret)));
    EVP_PKEY *key = import("EC", parts);
    OSSL_PARAM_BLD_free(parts);
    BN_clear_free(secret);
    return key;
}

bool kex_agree(const struct kex *kex, struct cursor theirs, uint8_t shared[KEX_SECRET_SIZE])
{
    if (!kex->group || theirs.left != value_size(kex->group))
        return false;
    bool p256 = kex->group == GROUP_P256;
    EVP_PKEY *own =
        p256 ? import_p256(kex->value, kex)
             : EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, kex->secret, sizeof kex->secret);
    EVP_PKEY *peer =
        p256 ? import_p256(theirs.next, NULL)
             : EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs.next, theirs.left);
    EVP_PKEY_CTX *context = own && peer ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    size_t size = KEX_SECRET_SIZE;
    bool agreed = context && EVP_PKEY_derive_init(context) > 0 &&
                  EVP_PKEY_derive_set_peer(context, peer) > 0 &&
                  EVP_PKEY_derive(context, shared, &size) > 0 && size == KEX_SECRET_SIZE;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    EVP_PKEY_free(own);
    ERR_clear_error();
    return agreed;
}
