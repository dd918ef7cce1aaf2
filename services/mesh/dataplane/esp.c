#include "services/mesh/dataplane/esp.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cursor.h"
#include "lib/base/log.h"
#include "services/mesh/dataplane/vaes.h"
#include "services/mesh/forward/ipview.h"

#define AAD_SIZE 8 /* the SPI and the sequence number (RFC 4106 5, RFC 7634 2.1) */
#define SALT_SIZE 4
#define IV_SIZE 8

void esp_init(struct esp *esp, uint32_t spi, enum tunnel_cipher cipher,
              const uint8_t key[TUNNEL_KEY_SIZE])
{
    *esp = (struct esp){.spi = spi, .cipher = cipher};
    memcpy(esp->key, key, sizeof esp->key);
    if (cipher == TUNNEL_AES_256_GCM)
        esp->vaes = vaes_new(key);
}

void esp_wipe(struct esp *esp)
{
    vaes_free(esp->vaes);
    for (size_t i = 0; i < ESP_THREADS_MAX; i++)
        EVP_CIPHER_CTX_free(esp->contexts[i]);
    OPENSSL_cleanse(esp, sizeof *esp);
}

/* No packet can cause such a failure, and going on could send plaintext. */
static void require(bool done)
{
    if (done)
        return;
    log_error("OpenSSL cannot run the tunnel's cipher");
    abort();
}

/* Leaves the thread's context with the text done and the tag to come. */
static EVP_CIPHER_CTX *run_openssl(struct esp *esp, unsigned thread, bool seals,
                                   const uint8_t *nonce, const uint8_t *header, const uint8_t *in,
                                   size_t size, uint8_t *out)
{
    EVP_CIPHER_CTX *context = esp->contexts[thread];
    if (!context) {
        const EVP_CIPHER *cipher =
            esp->cipher == TUNNEL_AES_256_GCM ? EVP_aes_256_gcm() : EVP_chacha20_poly1305();
        context = esp->contexts[thread] = EVP_CIPHER_CTX_new();
        require(context && EVP_CipherInit_ex(context, cipher, NULL, esp->key, NULL, seals));
    }
    int done;
    require(EVP_CipherInit_ex(context, NULL, NULL, NULL, nonce, seals) &&
            EVP_CipherUpdate(context, NULL, &done, header, AAD_SIZE) &&
            EVP_CipherUpdate(context, out, &done, in, (int)size));
    return context;
}

/* RFC 4106 4, RFC 7634 2. */
static void make_nonce(const struct esp *esp, const uint8_t *header, uint8_t *nonce)
{
    memcpy(nonce, esp->key + TUNNEL_KEY_SIZE - SALT_SIZE, SALT_SIZE);
    memcpy(nonce + SALT_SIZE, header + AAD_SIZE, IV_SIZE);
}

void esp_seal(struct esp *esp, unsigned thread, uint32_t sequence, uint64_t iv, uint8_t *packet,
              size_t size, uint8_t *out)
{
    /* RFC 4303 2.4: the padding counts up from 1, and ends the text on a 4-byte boundary. */
    size_t text_size = esp_sealed_size(size) - ESP_HEADER_SIZE - ESP_TAG_SIZE;
    size_t padding = text_size - size - 2;
    for (size_t i = 0; i < padding; i++)
        packet[size + i] = (uint8_t)(i + 1);
    packet[text_size - 2] = (uint8_t)padding;
    packet[text_size - 1] = packet[0] >> 4 == 4 ? IPPROTO_IPIP : IPPROTO_IPV6;

    be_put32(out, esp->spi);
    be_put32(out + 4, sequence);
    be_put32(out + 8, (uint32_t)(iv >> 32));
    be_put32(out + 12, (uint32_t)iv);
    uint8_t nonce[SALT_SIZE + IV_SIZE];
    make_nonce(esp, out, nonce);
    uint8_t *text = out + ESP_HEADER_SIZE, *tag = text + text_size;
    if (esp->vaes) {
        vaes_run(esp->vaes, true, nonce, out, packet, text_size, text, tag);
        return;
    }
    EVP_CIPHER_CTX *context = run_openssl(esp, thread, true, nonce, out, packet, text_size, text);
    require(EVP_CipherFinal_ex(context, tag, &(int){0}) &&
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, ESP_TAG_SIZE, tag));
}

struct esp_header esp_classify(const uint8_t *datagram, size_t size)
{
    if (size == 1 && datagram[0] == 0xff)
        return (struct esp_header){.kind = ESP_KEEPALIVE};
    struct cursor cursor = cursor_over(datagram, size);
    const uint8_t *spi = cursor_take(&cursor, 4);
    if (spi && !be_get32(spi))
        return (struct esp_header){.kind = ESP_IKE};
    const uint8_t *rest = cursor_take(&cursor, ESP_SIZE_MIN - 4);
    if (!spi || !rest || size % 4)
        return (struct esp_header){.kind = ESP_TRUNCATED};
    return (struct esp_header){ESP_PACKET, be_get32(spi), be_get32(rest)};
}

static bool decipher(struct esp *esp, unsigned thread, const uint8_t *datagram, size_t text_size,
                     uint8_t *out)
{
    uint8_t nonce[SALT_SIZE + IV_SIZE], expected[ESP_TAG_SIZE];
    make_nonce(esp, datagram, nonce);
    const uint8_t *text = datagram + ESP_HEADER_SIZE, *tag = text + text_size;
    if (esp->vaes) {
        vaes_run(esp->vaes, false, nonce, datagram, text, text_size, out, expected);
        return CRYPTO_memcmp(expected, tag, ESP_TAG_SIZE) == 0;
    }
    EVP_CIPHER_CTX *context =
        run_openssl(esp, thread, false, nonce, datagram, text, text_size, out);
    return EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, ESP_TAG_SIZE, (void *)tag) &&
           EVP_CipherFinal_ex(context, expected, &(int){0}) > 0;
}

enum esp_result esp_open(struct esp *esp, unsigned thread, const uint8_t *datagram, size_t size,
                         uint8_t *out, size_t *packet_size)
{
    size_t text_size = size - ESP_HEADER_SIZE - ESP_TAG_SIZE;
    if (!decipher(esp, thread, datagram, text_size, out))
        return ESP_FORGED;
    size_t padding = out[text_size - 2];
    uint8_t next_header = out[text_size - 1];
    if (next_header == IPPROTO_NONE)
        return ESP_DUMMY;
    if (padding > text_size - 2)
        return ESP_MALFORMED;
    size_t payload_size = text_size - 2 - padding;
    for (size_t i = 0; i < padding; i++)
        if (out[payload_size + i] != i + 1)
            return ESP_MALFORMED;
    /* RFC 4303 2.7: what follows the packet's own length is there to hide that length. */
    struct ipview view;
    if (!ipview_read(&view, out, payload_size) ||
        next_header != (view.ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP))
        return ESP_MALFORMED;
    *packet_size = view.size;
    return ESP_OPENED;
}
