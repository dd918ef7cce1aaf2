#include "services/mesh/dataplane/vaes.h"

#include <stdlib.h>

#ifdef HAVE_IPSEC_MB

#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>
#include <pthread.h>

#include "lib/os/machine.h"
#include "lib/os/pages.h"

#define KEY_ALIGNMENT 64

struct vaes {
    _Alignas(KEY_ALIGNMENT) struct gcm_key_data key;
};

static aes_gcm_pre_t expand;
static aes_gcm_enc_dec_t encipher, decipher;

/* The manager serves only to pick this processor's functions. Making it touches megabytes of code
 * for other algorithms, which would stay resident. */
static void choose(void)
{
    IMB_MGR *manager = machine_has_aes() ? alloc_mb_mgr(0) : NULL;
    if (!manager)
        return;
    IMB_ARCH found = IMB_ARCH_NONE;
    init_mb_mgr_auto(manager, &found);
    if (found >= IMB_ARCH_SSE && imb_get_errno(manager) == 0) {
        expand = manager->gcm256_pre;
        encipher = manager->gcm256_enc;
        decipher = manager->gcm256_dec;
    }
    free_mb_mgr(manager);
    pages_release_library(imb_get_version_str());
}

bool vaes_available(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return expand;
}

struct vaes *vaes_new(const uint8_t key[32])
{
    struct vaes *vaes = vaes_available() ? aligned_alloc(KEY_ALIGNMENT, sizeof *vaes) : NULL;
    if (vaes)
        expand(key, &vaes->key);
    return vaes;
}

void vaes_free(struct vaes *vaes)
{
    if (vaes)
        OPENSSL_cleanse(vaes, sizeof *vaes);
    free(vaes);
}

void vaes_run(const struct vaes *vaes, bool seals, const uint8_t nonce[12], const uint8_t *aad,
              const uint8_t *in, size_t size, uint8_t *out, uint8_t *tag)
{
    struct gcm_context_data state;
    (seals ? encipher : decipher)(&vaes->key, &state, out, in, size, nonce, aad, VAES_AAD_SIZE, tag,
                                  VAES_TAG_SIZE);
}

#else

bool vaes_available(void)
{
    return false;
}

struct vaes *vaes_new(const uint8_t key[32])
{
    (void)key;
    return NULL;
}

void vaes_free(struct vaes *vaes)
{
    (void)vaes;
}

void vaes_run(const struct vaes *vaes, bool seals, const uint8_t nonce[12], const uint8_t *aad,
              const uint8_t *in, size_t size, uint8_t *out, uint8_t *tag)
{
    (void)vaes, (void)seals, (void)nonce, (void)aad, (void)in, (void)size, (void)out, (void)tag;
    abort();
}

#endif
