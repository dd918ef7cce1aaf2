/* The algorithm is asked for by name, so a program built with OpenSSL 3.0 has it under 3.5. */
#include "services/mesh/ike/kem.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/crypto.h"

#define NAME "ML-KEM-768"

struct kem {
    EVP_PKEY *key;
};

bool kem_is_available(void)
{
    EVP_KEM *found = EVP_KEM_fetch(NULL, NAME, NULL);
    bool available = found != NULL;
    EVP_KEM_free(found);
    ERR_clear_error();
    return available;
}

struct kem *kem_new(uint8_t key[KEM_KEY_SIZE])
{
    struct kem *kem = memory_zeroed(sizeof *kem);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, NAME, NULL);
    size_t size = KEM_KEY_SIZE;
    crypto_require(context && EVP_PKEY_keygen_init(context) > 0 &&
                   EVP_PKEY_generate(context, &kem->key) > 0 &&
                   EVP_PKEY_get_raw_public_key(kem->key, key, &size) && size == KEM_KEY_SIZE);
    EVP_PKEY_CTX_free(context);
    return kem;
}

void kem_free(struct kem *kem)
{
    if (kem)
        EVP_PKEY_free(kem->key);
    free(kem);
}

bool kem_encapsulate(struct cursor key, uint8_t ciphertext[KEM_CIPHERTEXT_SIZE],
                     uint8_t shared[KEX_SECRET_SIZE])
{
    if (key.left != KEM_KEY_SIZE)
        return false;
    EVP_PKEY *theirs = EVP_PKEY_new_raw_public_key_ex(NULL, NAME, NULL, key.next, key.left);
    EVP_PKEY_CTX *context = theirs ? EVP_PKEY_CTX_new_from_pkey(NULL, theirs, NULL) : NULL;
    size_t size = KEM_CIPHERTEXT_SIZE, shared_size = KEX_SECRET_SIZE;
    bool done = context && EVP_PKEY_encapsulate_init(context, NULL) > 0 &&
                EVP_PKEY_encapsulate(context, ciphertext, &size, shared, &shared_size) > 0 &&
                size == KEM_CIPHERTEXT_SIZE && shared_size == KEX_SECRET_SIZE;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(theirs);
    ERR_clear_error();
    return done;
}

bool kem_decapsulate(struct kem *kem, struct cursor ciphertext, uint8_t shared[KEX_SECRET_SIZE])
{
    if (ciphertext.left != KEM_CIPHERTEXT_SIZE)
        return false;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, kem->key, NULL);
    size_t size = KEX_SECRET_SIZE;
    bool done =
        context && EVP_PKEY_decapsulate_init(context, NULL) > 0 &&
        EVP_PKEY_decapsulate(context, shared, &size, ciphertext.next, ciphertext.left) > 0 &&
        size == KEX_SECRET_SIZE;
    EVP_PKEY_CTX_free(context);
    ERR_clear_error();
    return done;
}
