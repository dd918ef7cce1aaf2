#include "lib/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/machine.h"

/* An unpaired client picks from these, so none may be costly, as large DH groups and RSA keys are.
 */
#define GROUPS "X25519:P-256"
/* OpenSSL 3.5's form: a client sends a share for each *, and a server takes the part before the /
 * if the client knows it at all. The handshake is signed, so no outsider can strip it. */
#define HYBRID_GROUPS "*X25519MLKEM768/*X25519:P-256"
#define SIGNATURES "ed25519"
#define CERTIFICATES_MAX 8192
#define RECORD_OVERHEAD 22 /* header, type and tag */
#define BATCH_SIZE (8 * ((long)TLS_RECORD_SIZE + RECORD_OVERHEAD))

/* Records under the current key of each direction. */
struct key_use {
    uint64_t sent, received;
    uint64_t asked_at; /* `received` when we last asked the peer for a new key */
    uint64_t taken;    /* bytes that OpenSSL had read when tls_read last gave any */
};

static int key_use_index;

static void free_key_use(void *ssl, void *use, CRYPTO_EX_DATA *data, int index, long number,
                         void *pointer)
{
    (void)ssl, (void)data, (void)index, (void)number, (void)pointer;
    free(use);
}

static void reserve_key_use_index(void)
{
    key_use_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_key_use);
}

static void count_record(int writing, int version, int type, const void *bytes, size_t size,
                         SSL *ssl, void *context)
{
    (void)version, (void)ssl;
    struct key_use *use = context;
    uint64_t *count = writing ? &use->sent : &use->received;
    if (type == SSL3_RT_HEADER) {
        ++*count;
    } else if (type == SSL3_RT_HANDSHAKE && size && *(const uint8_t *)bytes == SSL3_MT_KEY_UPDATE) {
        *count = 0;
        use->asked_at = writing ? use->asked_at : 0;
    }
}

/* libcurl, and OpenSSL from 3.5, would write every secret to that file. Changing the environment is
 * safe only before there are threads. */
__attribute__((constructor)) static void forget_key_log(void)
{
    unsetenv("SSLKEYLOGFILE");
}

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

static bool set_groups(SSL_CTX *context)
{
    if (SSL_CTX_set1_groups_list(context, HYBRID_GROUPS))
        return true;
    ERR_clear_error();
    return SSL_CTX_set1_groups_list(context, GROUPS);
}

static SSL_CTX *new_context(const SSL_METHOD *method, int (*verify)(X509_STORE_CTX *, void *),
                            struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reserve_key_use_index);
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, tls_cipher_order()) || !set_groups(context) ||
        !SSL_CTX_set_num_tickets(context, 0))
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

static bool use_identity(SSL_CTX *context, const struct identity *identity)
{
    return SSL_CTX_use_certificate(context, identity->certificate) &&
           SSL_CTX_use_PrivateKey(context, identity->key);
}

SSL_CTX *tls_server_context(const struct identity *identity, struct error *error)
{
    SSL_CTX *context = new_context(TLS_server_method(), verify_nothing, error);
    if (context && (!SSL_CTX_set1_client_sigalgs_list(context, SIGNATURES) ||
                    !use_identity(context, identity)))
        return give_up(context, error);
    return context;
}

SSL_CTX *tls_client_context(const struct identity *identity, struct error *error)
{
    SSL_CTX *context = new_context(TLS_client_method(), verify_pin, error);
    return context && identity && !use_identity(context, identity) ? give_up(context, error)
                                                                   : context;
}

static SSL *new_connection(SSL_CTX *context, int fd, void (*set_role)(SSL *), const char *pin)
{
    ERR_clear_error();
    SSL *ssl = SSL_new(context);
    struct key_use *use = memory_zeroed(sizeof *use);
    if (!ssl || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, pin) ||
        !SSL_set_ex_data(ssl, key_use_index, use)) {
        free(use);
        SSL_free(ssl);
        ERR_clear_error();
        return NULL;
    }
    SSL_set_msg_callback(ssl, count_record);
    SSL_set_msg_callback_arg(ssl, use);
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

bool tls_export(SSL *ssl, const char *label, uint8_t *out, size_t size)
{
    return SSL_export_keying_material(ssl, out, size, label, strlen(label), NULL, 0, 0) == 1;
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

/* Queues a KeyUpdate in the write buffer, which must be empty. OpenSSL would insist on sending it,
 * and read nothing until a full socket had room; so it is given memory to write to. */
static bool update_key(SSL *ssl, int type)
{
    /* It refuses while a record is half written. The next call tries again. */
    if (!SSL_key_update(ssl, type)) {
        ERR_clear_error();
        return true;
    }
    BIO *buffer = SSL_get_wbio(ssl), *memory = BIO_new(BIO_s_mem());
    if (!memory || !BIO_up_ref(buffer)) {
        BIO_free(memory);
        return false;
    }
    SSL_set0_wbio(ssl, memory);
    char *record = NULL;
    int size = SSL_do_handshake(ssl) == 1 ? (int)BIO_get_mem_data(memory, &record) : 0;
    bool ok = size > 0 && BIO_write(buffer, record, size) == size;
    SSL_set0_wbio(ssl, buffer);
    return ok;
}

static size_t stop(short *wants, short events)
{
    *wants = events;
    return 0;
}

size_t tls_read(SSL *ssl, void *out, size_t size, short *wants)
{
    struct key_use *use = SSL_get_ex_data(ssl, key_use_index);
    if (use->received >= TLS_KEY_RECORDS_MAX)
        return stop(wants, 0);
    /* A peer that changes keys as we do never gets this far. */
    if (use->received - use->asked_at > TLS_KEY_RECORDS + TLS_KEY_RECORDS / 8 &&
        tls_flush(ssl) == 0) {
        use->asked_at = use->received;
        if (!update_key(ssl, SSL_KEY_UPDATE_REQUESTED))
            return stop(wants, 0);
        tls_flush(ssl);
    }
    int got = SSL_read(ssl, out, (int)size);
    if (got <= 0)
        return stop(wants, tls_wants(ssl, got, NULL));
    use->taken = BIO_number_read(SSL_get_rbio(ssl));
    return (size_t)got;
}

/* What OpenSSL has read since is the start of a record. */
size_t tls_input_needed(SSL *ssl, size_t size)
{
    const struct key_use *use = SSL_get_ex_data(ssl, key_use_index);
    uint64_t begun = BIO_number_read(SSL_get_rbio(ssl)) - use->taken;
    size += (size + TLS_RECORD_SIZE - 1) / TLS_RECORD_SIZE * RECORD_OVERHEAD;
    return size > begun ? size - begun : 1;
}

size_t tls_write(SSL *ssl, const void *bytes, size_t size, short *wants)
{
    const struct key_use *use = SSL_get_ex_data(ssl, key_use_index);
    if (use->sent >= TLS_KEY_RECORDS) {
        if (tls_flush(ssl) < 0)
            return stop(wants, errno == EAGAIN ? POLLOUT : 0);
        if (use->sent >= TLS_KEY_RECORDS_MAX || !update_key(ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
            return stop(wants, 0);
    }
    int sent = SSL_write(ssl, bytes, (int)size);
    return sent > 0 ? (size_t)sent : stop(wants, tls_wants(ssl, sent, NULL));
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
