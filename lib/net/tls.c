#include "lib/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>

#include "lib/os/machine.h"

/* A stranger picks from these, so none may be costly, as large DH groups and RSA keys are. */
#define GROUPS "X25519:P-256"
#define SIGNATURES "ed25519"
#define CERTIFICATES_MAX 8192
#define RECORD_OVERHEAD 22 /* header, type and tag */
#define BATCH_SIZE (8 * ((long)TLS_RECORD_SIZE + RECORD_OVERHEAD))

const char *tls_cipher_order(void)
{
    return machine_has_aes()
               ? "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
               : "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384";
}

static const char *library_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "TLS failed";
}

static SSL_CTX *give_up(SSL_CTX *context, struct error *error)
{
    error_set(error, FAULT_FAILED, "cannot set up TLS: %s", library_reason());
    SSL_CTX_free(context);
    return NULL;
}

static SSL_CTX *new_context(const SSL_METHOD *method, int (*verify)(X509_STORE_CTX *, void *),
                            struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, tls_cipher_order()) ||
        !SSL_CTX_set1_groups_list(context, GROUPS) || !SSL_CTX_set_num_tickets(context, 0))
        return give_up(context, error);
    /* A resumed session would skip `verify`, and so the pin. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* PRIORITIZE_CHACHA: the end without AES instructions decides, whichever it is. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_max_cert_list(context, CERTIFICATES_MAX);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, NULL);
    return context;
}

/* The handshake still checks that the client holds the certificate's key. */
static int verify_nothing(X509_STORE_CTX *store, void *unused)
{
    (void)store, (void)unused;
    return 1;
}

static int verify_pin(X509_STORE_CTX *store, void *unused)
{
    (void)unused;
    const SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    const char *pin = SSL_get_app_data(ssl);
    char key[LIMIT_FINGERPRINT + 1];
    if (pin && identity_fingerprint(X509_STORE_CTX_get0_cert(store), key) && strcmp(key, pin) == 0)
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    return 0;
}

SSL_CTX *tls_server_context(const struct identity *identity, struct error *error)
{
    SSL_CTX *context = new_context(TLS_server_method(), verify_nothing, error);
    if (context && (!SSL_CTX_set1_client_sigalgs_list(context, SIGNATURES) ||
                    !SSL_CTX_use_certificate(context, identity->certificate) ||
                    !SSL_CTX_use_PrivateKey(context, identity->key)))
        return give_up(context, error);
    return context;
}

SSL_CTX *tls_client_context(struct error *error)
{
    return new_context(TLS_client_method(), verify_pin, error);
}

static SSL *new_connection(SSL_CTX *context, int fd, void (*set_role)(SSL *), const char *pin)
{
    ERR_clear_error();
    SSL *ssl = SSL_new(context);
    if (!ssl || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, pin)) {
        SSL_free(ssl);
        ERR_clear_error();
        return NULL;
    }
    set_role(ssl);
    return ssl;
}

SSL *tls_server(SSL_CTX *context, int fd)
{
    return new_connection(context, fd, SSL_set_accept_state, NULL);
}

SSL *tls_client(SSL_CTX *context, int fd, const char *tls_sha256)
{
    return new_connection(context, fd, SSL_set_connect_state, tls_sha256);
}

bool tls_key_was_wrong(const SSL *ssl)
{
    return SSL_get_verify_result(ssl) == X509_V_ERR_CERT_REJECTED;
}

bool tls_peer_key(const SSL *ssl, char out[LIMIT_FINGERPRINT + 1])
{
    const X509 *certificate = SSL_is_init_finished(ssl) ? SSL_get0_peer_certificate(ssl) : NULL;
    *out = '\0';
    return certificate && identity_fingerprint(certificate, out);
}

static bool add_buffer(SSL *ssl, bool for_writing)
{
    BIO *buffer = BIO_new(BIO_f_buffer());
    BIO *socket = BIO_new_socket(SSL_get_fd(ssl), BIO_NOCLOSE);
    if (!buffer || !socket ||
        BIO_int_ctrl(buffer, BIO_C_SET_BUFF_SIZE, BATCH_SIZE, for_writing) <= 0) {
        BIO_free(buffer);
        BIO_free(socket);
        return false;
    }
    (for_writing ? SSL_set0_wbio : SSL_set0_rbio)(ssl, BIO_push(buffer, socket));
    return true;
}

/* Not SSL_set_read_ahead: OpenSSL 3.0 moves all that is buffered to the front before each record,
 * so its cost grows with the square of the buffer. This copies each byte once. */
bool tls_read_ahead(SSL *ssl)
{
    return add_buffer(ssl, false);
}

bool tls_gather_writes(SSL *ssl)
{
    return add_buffer(ssl, true);
}

int tls_flush(SSL *ssl)
{
    return BIO_flush(SSL_get_wbio(ssl)) > 0 ? 0 : -1;
}

short tls_wants(SSL *ssl, int result, const char **why)
{
    int cause = errno, kind = SSL_get_error(ssl, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return kind == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    /* SSL_shutdown must not send after a fatal error; this makes it do nothing. */
    if (kind != SSL_ERROR_ZERO_RETURN)
        SSL_set_quiet_shutdown(ssl, 1);
    if (kind == SSL_ERROR_ZERO_RETURN ||
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        cause = 0;
    else if (kind != SSL_ERROR_SYSCALL)
        cause = EPROTO;
    const char *reason = library_reason();
    if (why)
        *why = cause == EPROTO ? reason : cause ? strerror(cause) : "the connection was closed";
    errno = cause;
    return 0;
}
