#include "lib/node/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define PEM_MAX 16384

bool identity_fingerprint(const X509 *certificate, char out[LIMIT_FINGERPRINT + 1])
{
    uint8_t *der = NULL, digest[LIMIT_FINGERPRINT / 2];
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der);
    bool ok = size > 0 && EVP_Digest(der, (size_t)size, digest, NULL, EVP_sha256(), NULL);
    OPENSSL_free(der);
    text_hex(out, digest, ok ? sizeof digest : 0);
    return ok;
}

/* Reads the key if `key` is given, else the certificate. */
static bool read_pem(const char *path, EVP_PKEY **key, X509 **certificate, struct error *error)
{
    struct buffer text = {0};
    bool ok = file_read(path, PEM_MAX, &text, error);
    BIO *bio = ok ? BIO_new_mem_buf(text.data, (int)text.size) : NULL;
    /* The empty passphrase keeps OpenSSL from asking the terminal for one. */
    if (bio && key)
        *key = PEM_read_bio_PrivateKey(bio, NULL, NULL, "");
    else if (bio)
        *certificate = PEM_read_bio_X509(bio, NULL, NULL, "");
    if (ok && key && !(*key && EVP_PKEY_is_a(*key, "ED25519")))
        ok = error_set(error, FAULT_USAGE,
                       "%s is not an Ed25519 key; restore it, or remove it, run `fourwire init` "
                       "and pair again",
                       path);
    else if (ok && !key && !*certificate)
        ok = error_set(error, FAULT_USAGE, "%s is damaged; `fourwire init` makes it again", path);
    BIO_free(bio);
    ERR_clear_error();
    buffer_wipe(&text);
    return ok;
}

/* Writes the certificate if one is given, else the key. */
static bool write_pem(const char *path, EVP_PKEY *key, X509 *certificate, struct error *error)
{
    BIO *bio = BIO_new(BIO_s_secmem());
    bool encoded =
        bio && (certificate ? PEM_write_bio_X509(bio, certificate)
                            : PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL));
    char *text = NULL;
    long size = encoded ? BIO_get_mem_data(bio, &text) : 0;
    bool ok = size > 0 ? file_replace(path, text, (size_t)size, certificate ? 0644 : 0600, error)
                       : error_set(error, FAULT_FAILED, "OpenSSL cannot encode %s", path);
    BIO_free(bio);
    return ok;
}

/* Only the key in it counts. The end date is the one that RFC 5280 4.1.2.5 gives for "never". */
static X509 *certify(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_NAME *name = certificate ? X509_get_subject_name(certificate) : NULL;
    if (name && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"fourwire", -1, -1,
                                   0) &&
        X509_set_issuer_name(certificate, name) &&
        ASN1_TIME_set(X509_getm_notBefore(certificate), 0) &&
        ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") &&
        X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL))
        return certificate;
    X509_free(certificate);
    return NULL;
}

static bool ensure_key(const char *path, EVP_PKEY **key, struct error *error)
{
    if (read_pem(path, key, NULL, error))
        return true;
    if (error->cause != CAUSE_NOT_FOUND)
        return false;
    *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    if (!*key)
        return error_set(error, FAULT_FAILED, "OpenSSL cannot make an Ed25519 key");
    return write_pem(path, *key, NULL, error);
}

static bool ensure_certificate(const char *path, struct identity *identity, struct error *error)
{
    if (read_pem(path, NULL, &identity->certificate, error) &&
        X509_check_private_key(identity->certificate, identity->key))
        return true;
    ERR_clear_error();
    X509_free(identity->certificate);
    identity->certificate = certify(identity->key);
    if (!identity->certificate)
        return error_set(error, FAULT_FAILED, "OpenSSL cannot make a certificate");
    return write_pem(path, NULL, identity->certificate, error);
}

/* Two commands that start at once must end up with one key. Returns -1 on failure. */
static int lock_folder(const struct home *home, struct error *error)
{
    if (!file_make_folders(home->data, 0700, error))
        return -1;
    int folder = file_open(home->data, FILE_READ, error);
    if (folder < 0 || flock(folder, LOCK_EX) == 0)
        return folder;
    error_system(error, "cannot lock %s", home->data);
    close(folder);
    return -1;
}

bool identity_create(const struct home *home, struct error *error)
{
    int folder = lock_folder(home, error);
    if (folder < 0)
        return false;
    struct identity identity = {0};
    bool ok = ensure_key(home_file(home->data, HOME_KEY).path, &identity.key, error) &&
              ensure_certificate(home_file(home->data, HOME_CERTIFICATE).path, &identity, error);
    identity_free(&identity);
    close(folder);
    return ok;
}

static EVP_PKEY *identity_ensure_key(const struct home *home, const char *name, struct error *error)
{
    EVP_PKEY *key = NULL;
    int folder = lock_folder(home, error);
    if (folder < 0)
        return NULL;
    if (!ensure_key(home_file(home->data, name).path, &key, error)) {
        EVP_PKEY_free(key);
        key = NULL;
    }
    close(folder);
    return key;
}

bool identity_load(struct identity *identity, const struct home *home, struct error *error)
{
    *identity = (struct identity){0};
    struct home_path certificate = home_file(home->data, HOME_CERTIFICATE);
    if (!read_pem(home_file(home->data, HOME_KEY).path, &identity->key, NULL, error) ||
        !read_pem(certificate.path, NULL, &identity->certificate, error)) {
        if (error->cause == CAUSE_NOT_FOUND)
            error_set(error, FAULT_USAGE, "this node has no %s in %s; run `fourwire init`",
                      identity->key ? "certificate" : "key", home->data);
    } else if (X509_check_private_key(identity->certificate, identity->key) &&
               identity_fingerprint(identity->certificate, identity->tls_sha256)) {
        return true;
    } else {
        error_set(error, FAULT_USAGE, "%s is for another key; `fourwire init` makes it again",
                  certificate.path);
    }
    ERR_clear_error();
    identity_free(identity);
    return false;
}

bool identity_make_up(struct identity *identity, struct error *error)
{
    identity->key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    identity->certificate = identity->key ? certify(identity->key) : NULL;
    if (identity->certificate && identity_fingerprint(identity->certificate, identity->tls_sha256))
        return true;
    identity_free(identity);
    return error_set(error, FAULT_FAILED, "OpenSSL cannot make an Ed25519 certificate");
}

void identity_free(struct identity *identity)
{
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
    *identity = (struct identity){0};
}

static bool take_public(const EVP_PKEY *key, uint8_t out[OVERLAY_KEY_SIZE])
{
    size_t size = OVERLAY_KEY_SIZE;
    return EVP_PKEY_is_a(key, "ED25519") && EVP_PKEY_get_raw_public_key(key, out, &size) == 1;
}

EVP_PKEY *identity_load_mesh_key(const struct home *home, uint8_t public_key[OVERLAY_KEY_SIZE],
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

bool identity_mesh_public_key(const struct home *home, struct mesh_key_text *out,
                              struct error *error)
{
    uint8_t raw[OVERLAY_KEY_SIZE];
    EVP_PKEY *key = identity_load_mesh_key(home, raw, error);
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

bool identity_read_mesh_public_key(const char *path, uint8_t out[OVERLAY_KEY_SIZE],
                                   struct error *error)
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
