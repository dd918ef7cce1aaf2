#include "cli/debug/tls_bench.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/tls.h"
#include "lib/os/thread.h"

#define BLOCK_SIZE (256 * 1024)
#define STALL_SECONDS 10

struct end {
    int fd;
    SSL_CTX *context;
    SSL *ssl; /* NULL if plain */
    uint64_t bytes;
};

static int open_socket(void)
{
    struct timeval stall = {.tv_sec = STALL_SECONDS};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &stall, sizeof stall);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &stall, sizeof stall);
    }
    return fd;
}

static bool connect_ends(struct end *sender, struct end *receiver, struct error *error)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&local;
    socklen_t size = sizeof local;
    int listener = open_socket();
    sender->fd = open_socket();
    if (listener >= 0 && sender->fd >= 0 && bind(listener, address, size) == 0 &&
        listen(listener, 1) == 0 && getsockname(listener, address, &size) == 0 &&
        connect(sender->fd, address, size) == 0)
        receiver->fd = accept(listener, NULL, NULL);
    bool ok = receiver->fd >= 0 || error_system(error, "cannot connect over 127.0.0.1");
    if (listener >= 0)
        close(listener);
    return ok;
}

static bool add_tls(struct end *sender, struct end *receiver, struct identity *identity,
                    const char *suite, struct error *error)
{
    if (!identity_make_up(identity, error))
        return false;
    sender->context = tls_client_context(NULL, error);
    receiver->context = tls_server_context(identity, error);
    if (!sender->context || !receiver->context)
        return false;
    sender->ssl = tls_client(sender->context, sender->fd, identity->tls_sha256);
    receiver->ssl = tls_server(receiver->context, receiver->fd);
    return (sender->ssl && receiver->ssl && SSL_set_ciphersuites(sender->ssl, suite)) ||
           error_set(error, FAULT_FAILED, "OpenSSL cannot set up %s", suite);
}

static void *receive(void *context)
{
    struct end *end = context;
    uint8_t *block = memory_zeroed(BLOCK_SIZE);
    bool open = !end->ssl || (SSL_do_handshake(end->ssl) == 1 && tls_read_ahead(end->ssl));
    while (open) {
        ssize_t got =
            end->ssl ? SSL_read(end->ssl, block, BLOCK_SIZE) : read(end->fd, block, BLOCK_SIZE);
        open = got > 0;
        end->bytes += open ? (uint64_t)got : 0;
    }
    free(block);
    return NULL;
}

static bool send_until(struct end *end, int64_t deadline)
{
    uint8_t *block = memory_zeroed(BLOCK_SIZE);
    memset(block, 0x5a, BLOCK_SIZE); /* untouched pages would all be the one zero page */
    ssize_t sent;
    do {
        sent =
            end->ssl ? SSL_write(end->ssl, block, BLOCK_SIZE) : write(end->fd, block, BLOCK_SIZE);
        end->bytes += sent > 0 ? (uint64_t)sent : 0;
    } while (sent > 0 && clock_ms() < deadline);
    free(block);
    return sent > 0 && (!end->ssl || tls_flush(end->ssl) == 0);
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static bool run_stream(struct end *sender, struct end *receiver, int64_t ms,
                       struct tls_bench_result *out, struct error *error)
{
    pthread_t thread;
    if (!thread_start(&thread, "receiver", receive, receiver, error))
        return false;
    bool ok =
        !sender->ssl || (SSL_do_handshake(sender->ssl) == 1 && tls_gather_writes(sender->ssl));
    int64_t began = clock_ns();
    double cpu_before = cpu_seconds();
    ok = ok && send_until(sender, clock_ms() + ms);
    shutdown(sender->fd, SHUT_WR);
    pthread_join(thread, NULL);
    *out = (struct tls_bench_result){receiver->bytes, (double)(clock_ns() - began) / 1e9,
                                     cpu_seconds() - cpu_before};
    return (ok && receiver->bytes == sender->bytes) ||
           error_set(error, FAULT_FAILED, "the stream over 127.0.0.1 broke");
}

static void close_end(struct end *end)
{
    SSL_free(end->ssl);
    SSL_CTX_free(end->context);
    if (end->fd >= 0)
        close(end->fd);
}

bool tls_bench_measure(const char *suite, int64_t ms, struct tls_bench_result *out,
                       struct error *error)
{
    struct end sender = {.fd = -1}, receiver = {.fd = -1};
    struct identity identity = {0};
    signal(SIGPIPE, SIG_IGN);
    bool ok = connect_ends(&sender, &receiver, error) &&
              (!suite || add_tls(&sender, &receiver, &identity, suite, error)) &&
              run_stream(&sender, &receiver, ms, out, error);
    close_end(&sender);
    close_end(&receiver);
    identity_free(&identity);
    return ok;
}
