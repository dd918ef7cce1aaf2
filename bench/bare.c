/* The least that a verified copy can do: one connection, sendfile, XXH3-128 at both ends, pwrite.
 * With `tls` it encrypts what it has read, by the same cipher and buffers as the services. It has
 * no names and no resumption, checks no key, and is only a yardstick.
 *
 *   bare receive ADDRESS PORT FILE [tls]
 *   bare send ADDRESS PORT FILE [tls]
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/text.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "proto/digest.h"

/* Precedes each chunk. A size of 0 ends the file. */
struct head {
    uint64_t size;
    struct digest digest;
};

static uint8_t chunk[LIMIT_CHUNK];

static SSL *ssl; /* NULL in plain */

static void receive_all(int peer, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint8_t *to = (uint8_t *)out + done;
        ssize_t got =
            ssl ? SSL_read(ssl, to, (int)(size - done)) : recv(peer, to, size - done, MSG_WAITALL);
        if (got <= 0)
            errx(1, "the connection was closed");
        done += (size_t)got;
    }
}

static void send_all(int peer, const void *bytes, size_t size, bool more)
{
    for (size_t done = 0; done < size;) {
        const uint8_t *from = (const uint8_t *)bytes + done;
        ssize_t sent = ssl ? SSL_write(ssl, from, (int)(size - done))
                           : send(peer, from, size - done, more ? MSG_MORE : 0);
        if (sent <= 0)
            err(1, "cannot send");
        done += (size_t)sent;
    }
    if (ssl && !more && tls_flush(ssl) < 0)
        err(1, "cannot send");
}

static void start_tls(int peer, bool sending)
{
    struct error error = {.text = "cannot make a key"};
    struct identity identity = {.key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"),
                                .certificate = X509_new()};
    X509 *certificate = identity.certificate;
    SSL_CTX *context = NULL;
    if (X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
        X509_set_pubkey(certificate, identity.key) && X509_sign(certificate, identity.key, NULL))
        context =
            sending ? tls_client_context(NULL, &error) : tls_server_context(&identity, &error);
    if (!context)
        errx(1, "%s", error.text);
    SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
    ssl = sending ? tls_client(context, peer, NULL) : tls_server(context, peer);
    if (!ssl || SSL_do_handshake(ssl) != 1 || !tls_read_ahead(ssl) || !tls_gather_writes(ssl))
        errx(1, "the TLS handshake failed");
    SSL_CTX_free(context);
    identity_free(&identity);
}

static void receive_file(int peer, const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file < 0)
        err(1, "%s", path);
    struct head head;
    for (off_t offset = 0; receive_all(peer, &head, sizeof head), head.size;) {
        if (head.size > sizeof chunk)
            errx(1, "a chunk is too large");
        receive_all(peer, chunk, head.size);
        if (!digest_equal(digest_of(chunk, head.size), head.digest))
            errx(1, "a chunk is corrupt");
        if (pwrite(file, chunk, head.size, offset) != (ssize_t)head.size)
            err(1, "%s", path);
        offset += (off_t)head.size;
    }
    if (fsync(file) < 0 || close(file) < 0)
        err(1, "%s", path);
    send_all(peer, "", 1, false);
}

static void send_file(int peer, const char *path)
{
    int file = open(path, O_RDONLY);
    if (file < 0)
        err(1, "%s", path);
    ssize_t got = 1;
    for (uint64_t offset = 0; got;) {
        got = file_read_at(file, chunk, sizeof chunk, offset);
        if (got < 0)
            err(1, "%s", path);
        struct head head = {(uint64_t)got, digest_of(chunk, (size_t)got)};
        send_all(peer, &head, sizeof head, got);
        if (ssl) {
            send_all(peer, chunk, head.size, false);
            offset += head.size;
            continue;
        }
        for (uint64_t end = offset + head.size; offset < end;) {
            ssize_t sent = socket_send_file(peer, file, offset, end - offset);
            if (sent <= 0)
                err(1, "cannot send");
            offset += (uint64_t)sent;
        }
    }
    receive_all(peer, chunk, 1);
    close(file);
}

int main(int argc, char **argv)
{
    struct sockaddr_in at = {.sin_family = AF_INET};
    uint64_t port;
    bool tls = argc == 6 && strcmp(argv[5], "tls") == 0;
    if (argc != 5 + tls || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0) ||
        inet_pton(AF_INET, argv[2], &at.sin_addr) != 1 || !text_number(argv[3], 1, 65535, &port))
        errx(2, "usage: bare send|receive ADDRESS PORT FILE [tls]");
    at.sin_port = htons((uint16_t)port);
    bool sending = strcmp(argv[1], "send") == 0;
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    socket_start_unpaced(peer);
    if (peer < 0 || (sending ? connect(peer, (struct sockaddr *)&at, sizeof at) < 0
                             : bind(peer, (struct sockaddr *)&at, sizeof at) < 0 ||
                                   listen(peer, 1) < 0 || (peer = accept(peer, NULL, NULL)) < 0))
        err(1, "%s port %s", argv[2], argv[3]);
    socket_tune_stream(peer);
    if (tls)
        start_tls(peer, sending);
    (sending ? send_file : receive_file)(peer, argv[4]);
    return 0;
}
