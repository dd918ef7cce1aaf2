/* One direction of an ESP SA in tunnel mode, with an AEAD cipher and 32-bit sequence numbers (RFC
 * 4303, 4106, 7634). No I/O. Threads may share one, if each gives a `thread` number of its own. */
#pragma once

#include <openssl/types.h>

#include "services/mesh/common/tunnel.h"

#define ESP_THREADS_MAX 17
#define ESP_HEADER_SIZE 16 /* SPI, sequence number, IV */
#define ESP_TAG_SIZE 16
#define ESP_TRAILER_MAX 5 /* that we write: padding, its length, the next header */
#define ESP_SIZE_MIN (ESP_HEADER_SIZE + 4 + ESP_TAG_SIZE)

struct esp {
    uint32_t spi;
    enum tunnel_cipher cipher;
    uint8_t key[TUNNEL_KEY_SIZE];
    struct vaes *vaes;                         /* or NULL, and OpenSSL does the work */
    EVP_CIPHER_CTX *contexts[ESP_THREADS_MAX]; /* each made at its thread's first packet */
};

/* An SA either seals or opens, never both. */
void esp_init(struct esp *esp, uint32_t spi, enum tunnel_cipher cipher,
              const uint8_t key[TUNNEL_KEY_SIZE]);
void esp_wipe(struct esp *esp);

static inline size_t esp_sealed_size(size_t size)
{
    return ESP_HEADER_SIZE + ((size + 2 + 3) & ~(size_t)3) + ESP_TAG_SIZE;
}

/* Seals an IP packet into `out`, writing up to ESP_TRAILER_MAX bytes after `packet` on the way. No
 * `iv` may ever be given twice for one key. */
void esp_seal(struct esp *esp, unsigned thread, uint32_t sequence, uint64_t iv, uint8_t *packet,
              size_t size, uint8_t *out);

enum esp_kind {
    ESP_PACKET,
    ESP_IKE,       /* starts with the non-ESP marker (RFC 3948 2.2) */
    ESP_KEEPALIVE, /* RFC 3948 2.3 */
    ESP_TRUNCATED,
};

struct esp_header {
    enum esp_kind kind;
    uint32_t spi, sequence;
};
struct esp_header esp_classify(const uint8_t *datagram, size_t size);

enum esp_result {
    ESP_OPENED,
    ESP_DUMMY,     /* authentic, and empty on purpose (RFC 4303 2.6) */
    ESP_MALFORMED, /* authentic, but its padding or its packet is wrong */
    ESP_FORGED,
};

/* For a datagram of kind ESP_PACKET. `out` holds `size` bytes. With ESP_OPENED it starts with an IP
 * packet whose header gives its size as `*packet_size`. */
enum esp_result esp_open(struct esp *esp, unsigned thread, const uint8_t *datagram, size_t size,
                         uint8_t *out, size_t *packet_size);
