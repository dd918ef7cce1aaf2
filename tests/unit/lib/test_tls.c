/* Key changes, between two ends of a socket pair that one thread drives. */
#include <poll.h>

#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "tests/unit/identities.h"

#define RECORD_SIZE 23 /* on the wire, with one byte in it */
#define KEY_UPDATE_SIZE 27

struct end {
    SSL *ssl;
    uint64_t sent, received;
};

static uint64_t bytes_on_wire(const struct end *end)
{
    return BIO_number_written(BIO_next(SSL_get_wbio(end->ssl)));
}

/* Writes until the socket is full, so that a key change meets a full socket too. */
static void write_some(struct end *end, uint64_t total)
{
    short wants = POLLOUT;
    while (end->sent < total && tls_write(end->ssl, &(uint8_t){(uint8_t)end->sent}, 1, &wants))
        end->sent++;
    assert_int_equal(wants, POLLOUT);
    tls_flush(end->ssl);
}

static void read_some(struct end *end)
{
    short wants = 0;
    for (uint8_t byte; tls_read(end->ssl, &byte, 1, &wants);)
        assert_int_equal(byte, (uint8_t)end->received++);
    assert_int_equal(wants, POLLIN);
}

TEST(both_ends_change_their_keys_and_lose_nothing)
{
    struct identity identity;
    struct error error;
    int fds[2];
    identities_make(&identity);
    SSL_CTX *server = tls_server_context(&identity, &error),
            *client = tls_client_context(NULL, &error);
    assert_true(socket_pair(fds));
    struct end ends[] = {{.ssl = tls_client(client, fds[0], identity.tls_sha256)},
                         {.ssl = tls_server(server, fds[1])}};
    for (int turn = 0; turn < 4; turn++)
        SSL_do_handshake(ends[turn % 2].ssl);
    for (struct end *end = ends; end < ends + 2; end++)
        assert_true(tls_read_ahead(end->ssl) && tls_gather_writes(end->ssl));

    uint64_t total = 2 * TLS_KEY_RECORDS + 1000;
    for (int turn = 0; ends[0].received < total || ends[1].received < total; turn = !turn) {
        write_some(&ends[turn], total);
        read_some(&ends[turn]);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(bytes_on_wire(&ends[i]),
                         total * RECORD_SIZE + (uint64_t)2 * KEY_UPDATE_SIZE);
        SSL_free(ends[i].ssl);
        close(fds[i]);
    }
    SSL_CTX_free(server);
    SSL_CTX_free(client);
    identity_free(&identity);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_ends_change_their_keys_and_lose_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
