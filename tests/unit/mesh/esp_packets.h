/* ESP with any plaintext at all, straight from OpenSSL, as a faulty or hostile peer might send. */
#pragma once

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "services/mesh/dataplane/esp.h"
#include "services/mesh/dataplane/vaes.h"

/* `out` starts with the ESP header. Returns the datagram's size. */
static inline size_t esp_packets_seal(const struct esp *esp, const uint8_t *text, size_t size,
                                      uint8_t *out)
{
    uint8_t nonce[12], *tag = out + ESP_HEADER_SIZE + size;
    memcpy(nonce, esp->key + 32, 4);
    memcpy(nonce + 4, out + 8, 8);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool aes = esp->cipher == TUNNEL_AES_256_GCM;
    int done;
    if (!EVP_EncryptInit(context, aes ? EVP_aes_256_gcm() : EVP_chacha20_poly1305(), esp->key,
                         nonce) ||
        !EVP_EncryptUpdate(context, NULL, &done, out, 8) ||
        !EVP_EncryptUpdate(context, out + ESP_HEADER_SIZE, &done, text, (int)size) ||
        !EVP_EncryptFinal(context, tag, &done) ||
        !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, ESP_TAG_SIZE, tag))
        abort();
    EVP_CIPHER_CTX_free(context);
    return ESP_HEADER_SIZE + size + ESP_TAG_SIZE;
}

/* Each way that a build can run a cipher. Without libipsec-mb the first two are the same. */
enum esp_packets_engine {
    ESP_PACKETS_AES_BEST,
    ESP_PACKETS_AES_OPENSSL,
    ESP_PACKETS_CHACHA,
    ESP_PACKETS_ENGINES,
};

static inline void esp_packets_init(struct esp *esp, enum esp_packets_engine engine, uint32_t spi,
                                    const uint8_t key[TUNNEL_KEY_SIZE])
{
    esp_init(esp, spi, engine == ESP_PACKETS_CHACHA ? TUNNEL_CHACHA20_POLY1305 : TUNNEL_AES_256_GCM,
             key);
    if (engine == ESP_PACKETS_AES_OPENSSL) {
        vaes_free(esp->vaes);
        esp->vaes = NULL;
    }
}
