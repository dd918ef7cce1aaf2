#include "lib/meshkey.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/file.h"
#include "lib/identity.h"
#include "lib/text.h"

#define PEM_MAX 16384

static bool take_public(const EVP_PKEY *key, uint8_t out[OVERLAY_KEY_SIZE])
{
    size_t size = OVERLAY_KEY_SIZE;
    return EVP_PKEY_is_a(key, "ED25519") && EVP_PKEY_get_raw_public_key(key, out, &size) == 1;
}

EVP_PKEY *meshkey_load(const struct home *home, uint8_t public_key[OVERLAY_KEY_SIZE],
                       struct error *error)
{
    EVP_PKEY *key = identity_ensure_key(home, HOME_MESH_KEY, error);
    if (key && take_public(key, public_key))
        return key;
    if (key || error->fault == FAULT_USAGE)
        error_set(error, FAULT_USAGE,
                  "%s is not an Ed25519 key; restore it, or remove it to get a new key and a new "
                  "mesh address",
                  home_file(home->data, HOME_MESH_KEY).path);
    EVP_PKEY_free(key);
    return NULL;
}

bool meshkey_public(const struct home *home, struct meshkey_text *out, struct error *error)
{
    uint8_t raw[OVERLAY_KEY_SIZE];
    EVP_PKEY *key = meshkey_load(home, raw, error);
    text_hex(out->text, raw, key ? sizeof raw : 0);
    EVP_PKEY_free(key);
    return *out->text;
}

/* A bare key, or the one in a certificate. */
static EVP_PKEY *decode_public(const struct buffer *text)
{
    BIO *bio = BIO_new_mem_buf(text->data, (int)text->size);
    EVP_PKEY *key = bio ? PEM_read_bio_PUBKEY(bio, NULL, NULL, "") : NULL;
    if (bio && !key && BIO_reset(bio) > 0) {
        X509 *certificate = PEM_read_bio_X509(bio, NULL, NULL, "");
        key = certificate ? X509_get_pubkey(certificate) : NULL;
        X509_free(certificate);
    }
    BIO_free(bio);
    ERR_clear_error();
    return key;
}

bool meshkey_read_public(const char *path, uint8_t out[OVERLAY_KEY_SIZE], struct error *error)
{
    struct buffer text = {0};
    bool ok = file_read(path, PEM_MAX, &text, error);
    EVP_PKEY *key = ok ? decode_public(&text) : NULL;
    if (ok && !key)
        ok = error_set(error, FAULT_USAGE,
                       "%s holds no public key in PEM; `openssl pkey -in KEY -pubout` writes one",
                       path);
    else if (ok && !take_public(key, out))
        ok = error_set(error, FAULT_USAGE, "the key in %s is %s, not Ed25519", path,
                       EVP_PKEY_get0_type_name(key));
    if (!ok)
        error->fault = FAULT_USAGE;
    EVP_PKEY_free(key);
    buffer_free(&text);
    return ok;
}
