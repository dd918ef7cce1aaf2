/* TLS 1.3 between nodes: a pinned key, with no CA, no dates and no resumption. Sockets are
 * non-blocking, and stay the caller's. */
#pragma once

#include <openssl/ssl.h>

#include "lib/node/identity.h"

#define TLS_RECORD_SIZE ((size_t)16384)

/* The TLS 1.3 suites in the order that suits this CPU, in OpenSSL's notation. */
const char *tls_cipher_order(void);

/* Asks for a client certificate, and takes any or none: see tls_peer_key. */
SSL_CTX *tls_server_context(const struct identity *identity, struct error *error);
/* With no identity (NULL) it shows no certificate, which only a public node asks of a stream. */
SSL_CTX *tls_client_context(const struct identity *identity, struct error *error);

/* Both return NULL if OpenSSL fails, and leave the handshake to the caller. A client's handshake
 * fails unless the server holds the key `tls_sha256`, which must outlive the handshake. */
SSL *tls_server(SSL_CTX *context, int fd);
SSL *tls_client(SSL_CTX *context, int fd, const char *tls_sha256);
/* After a failed handshake: whether the pin was the cause. */
bool tls_key_was_wrong(const SSL *ssl);
/* The key that the other end proved to hold; false if it showed none. */
bool tls_peer_key(const SSL *ssl, char out[LIMIT_FINGERPRINT + 1]);

/* Bytes that both ends of this connection can work out and no one else can (RFC 8446 7.5). */
bool tls_export(SSL *ssl, const char *label, uint8_t *out, size_t size);

/* Takes many records from the socket with each read. Neither poll nor SSL_has_pending sees them:
 * sleep only after SSL_read has asked for more. */
bool tls_read_ahead(SSL *ssl);
/* Gives many records to the socket with each write. What SSL_write took is then sure to leave only
 * after tls_flush, which is like send: 0 when all has left, or -1 with errno EAGAIN or a failure.
 */
bool tls_gather_writes(SSL *ssl);
int tls_flush(SSL *ssl);

/* RFC 8446 5.5 allows AES-GCM 2^24.5 records under one key. tls_write changes ours long before
 * that, but no more often than GnuTLS puts up with. tls_read asks a peer that does not change its
 * own to do so, and fails if that key reaches TLS_KEY_RECORDS_MAX all the same. */
#define TLS_KEY_RECORDS ((uint64_t)1 << 18)
#define TLS_KEY_RECORDS_MAX ((uint64_t)1 << 24)

/* For long exchanges, after tls_gather_writes. Each returns the bytes moved, or 0 with `*wants` set
 * as tls_wants returns it. */
size_t tls_read(SSL *ssl, void *out, size_t size, short *wants);
size_t tls_write(SSL *ssl, const void *bytes, size_t size, short *wants);

/* After tls_read has asked for input: how much must at least arrive before it can give `size`. */
size_t tls_input_needed(SSL *ssl, size_t size);

/* What to do after an SSL call returned `result`: POLLIN or POLLOUT to wait for, or 0 if the
 * connection is over. Then `*why`, unless NULL, gets the cause, and errno is 0 for a mere close. */
short tls_wants(SSL *ssl, int result, const char **why);
