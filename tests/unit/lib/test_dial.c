/* dial_open against a made-up gateway on the loopback interface. */
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/dial.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "proto/ticket.h"
#include "tests/unit/identities.h"

#define PATIENCE_MS 10000
#define SWITCHING "HTTP/1.1 101 Switching Protocols\r\n\r\n"

struct play {
    bool tls;
    const char *answer;
    bool proves;     /* it holds the ticket's secret */
    int port_offset; /* it proves for another place, as a relay would */
    bool takes_early;
    const char *first;
    char heard[1024];
    bool got_proof, first_sent;
};

static struct identity identity;
static SSL_CTX *server, *client;
static struct ticket ticket;
static struct control_target target;
static int listener;
static struct error error;

static void swap_proofs(struct play *play, const struct timed_io *io, struct error *problem)
{
    struct ticket_exchange exchange = {.gateway_nonce = {9}};
    struct ticket_challenge challenge = {.nonce = {9}};
    uint8_t proof[TICKET_MAC_SIZE];
    char credentials[LIMIT_TICKET];
    sscanf(strstr(play->heard, "fw1."), "%511s", credentials);
    ticket_parse_request(credentials, &exchange, proof);
    if (play->proves)
        exchange.ticket = ticket;
    if (!play->tls) {
        exchange.address = target.address;
        exchange.port = (uint16_t)(target.port + play->port_offset);
    }
    char hex[2 * TICKET_MAC_SIZE + 1] = "";
    if (play->takes_early) {
        sscanf(strstr(play->heard, TICKET_EARLY_HEADER), TICKET_EARLY_HEADER ": %64s", hex);
        tls_export(io->ssl, TICKET_EARLY_LABEL, challenge.nonce, TICKET_NONCE_SIZE);
        memcpy(exchange.gateway_nonce, challenge.nonce, TICKET_NONCE_SIZE);
    }
    ticket_prove(&exchange, TICKET_STEP_GATEWAY, challenge.proof);
    play->got_proof = timed_io_write(io, &challenge, sizeof challenge, problem) &&
                      (*hex ? text_unhex(proof, sizeof proof, hex)
                            : timed_io_read(io, proof, sizeof proof, problem)) &&
                      ticket_is_proof(&exchange, TICKET_STEP_DIALER, proof);
}

static void *act(void *argument)
{
    struct play *play = argument;
    struct error problem;
    poll(&(struct pollfd){listener, POLLIN, 0}, 1, PATIENCE_MS);
    int fd = socket_accept(listener, &(struct sockaddr_storage){0});
    struct timed_io io = {fd, play->tls ? tls_server(server, fd) : NULL, clock_ms() + PATIENCE_MS,
                          -1};
    if (timed_io_read_some(&io, play->heard, sizeof play->heard - 1, &problem) &&
        timed_io_write(&io, play->answer, strlen(play->answer), &problem) &&
        strcmp(play->answer, SWITCHING) == 0)
        swap_proofs(play, &io, &problem);
    SSL_free(io.ssl);
    close(fd);
    return NULL;
}

static enum dial_result dial(struct play *play, const char *pin)
{
    pthread_t thread;
    struct dial_stream stream;
    struct ticket_text text = ticket_format(&ticket);
    struct dial_request request = {.target = target,
                                   .tls = play->tls ? client : NULL,
                                   .ticket = text.text,
                                   .job = "j1",
                                   .timeout_ms = PATIENCE_MS,
                                   .cancel = -1};
    request.target.tls_sha256 = pin;
    if (play->first)
        request.first = (struct blob){(const uint8_t *)play->first, strlen(play->first)};
    assert_true(thread_start(&thread, "gateway", act, play, &error));
    enum dial_result result = dial_open(&request, &stream, &error);
    pthread_join(thread, NULL);
    play->first_sent = stream.first_sent;
    SSL_free(stream.ssl);
    if (stream.fd >= 0)
        close(stream.fd);
    return result;
}

TEST(a_stream_opens_without_showing_the_secret)
{
    char secret[2 * TICKET_MAC_SIZE + 1];
    text_hex(secret, ticket.secret, sizeof ticket.secret);
    for (int tls = 0; tls < 2; tls++) {
        struct play play = {tls, SWITCHING, .proves = true};
        assert_int_equal(dial(&play, identity.tls_sha256), DIAL_OPEN);
        assert_true(play.got_proof);
        assert_contains(play.heard, "Fourwire-Job: j1\r\n");
        assert_null(strstr(play.heard, secret));
    }
}

TEST(the_first_bytes_go_with_the_request_only_under_tls_and_count_only_if_taken)
{
    struct play plays[] = {{true, SWITCHING, .proves = true, .first = "job", .takes_early = true},
                           {true, SWITCHING, .proves = true, .first = "job"},
                           {false, SWITCHING, .proves = true, .first = "job"}};
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(dial(&plays[i], identity.tls_sha256), DIAL_OPEN);
        assert_true(plays[i].got_proof);
        assert_int_equal(plays[i].first_sent, plays[i].takes_early);
        assert_int_equal(strstr(plays[i].heard, "6a6f62\r\n\r\n") != NULL, plays[i].tls);
    }
}

TEST(a_stranger_or_a_relay_at_the_address_gets_no_proof)
{
    struct play plays[] = {{false, SWITCHING, .proves = false},
                           {false, SWITCHING, .proves = true, .port_offset = 1}};
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(dial(&plays[i], identity.tls_sha256), DIAL_FAILED);
        assert_int_equal(error.fault, FAULT_UNTRUSTED);
        assert_false(plays[i].got_proof);
    }
}

TEST(another_key_hears_nothing)
{
    struct play play = {true, SWITCHING, .proves = true};
    assert_int_equal(dial(&play, "00"), DIAL_FAILED);
    assert_int_equal(error.fault, FAULT_UNTRUSTED);
    assert_string_equal(play.heard, "");
}

TEST(each_refusal_has_its_result)
{
    static const struct {
        bool tls;
        enum dial_result result;
        const char *answer, *says;
    } rows[] = {
        {false, DIAL_STALE_TICKET, "HTTP/1.1 401 No\r\n\r\n{\"error\": \"expired\"}", "expired"},
        {false, DIAL_NEEDS_TLS, "HTTP/1.1 403 No\r\n\r\n", "403"},
        {false, DIAL_NEEDS_TLS, "", "closed"},
        {true, DIAL_FAILED, "HTTP/1.1 403 No\r\n\r\n", "403"},
        {true, DIAL_FAILED, "", "closed"},
        {true, DIAL_FAILED, "HTTP/1.1 503 No\r\n\r\n{\"error\": \"\\u001b[2J\"}", "\\x1b[2J"},
        {false, DIAL_FAILED, "SSH-2.0\r\n\r\n", "not a Fourwire gateway"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct play play = {.tls = rows[i].tls, .answer = rows[i].answer};
        assert_int_equal(dial(&play, identity.tls_sha256), rows[i].result);
        assert_contains(error.text, rows[i].says);
    }
}

/* Last, as it leaves connections in the listener's queue. */
TEST(silence_ends_at_the_deadline_or_on_request)
{
    struct dial_stream stream;
    struct ticket_text text = ticket_format(&ticket);
    struct dial_request request = {
        .target = target, .ticket = text.text, .timeout_ms = 20, .cancel = -1};
    assert_int_equal(dial_open(&request, &stream, &error), DIAL_FAILED);
    assert_int_equal(error.fault, FAULT_UNREACHABLE);
    request.timeout_ms = PATIENCE_MS;
    request.cancel = wakeup_open();
    wakeup_signal(request.cancel);
    assert_int_equal(dial_open(&request, &stream, &error), DIAL_FAILED);
    assert_string_equal(error.text, "cancelled");
    wakeup_close(request.cancel);
}

static int set_up(void **state)
{
    (void)state;
    struct sockaddr_storage address;
    signal(SIGPIPE, SIG_IGN);
    identities_make(&identity);
    server = tls_server_context(&identity, &error);
    client = tls_client_context(NULL, &error);
    ticket_mint(&ticket, &(struct msg_claims){.expires = 1}, (uint8_t[TICKET_MAC_SIZE]){1});
    target.index = if_nametoindex("lo") | if_nametoindex("lo0"); /* a system has one of them */
    address_parse("127.0.0.1", &target.address);
    socklen_t size = address_to_socket(&target.address, 0, 0, &address);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    return bind(listener, (struct sockaddr *)&address, size) || listen(listener, 8) ||
           getsockname(listener, (struct sockaddr *)&address, &size) ||
           !address_from_socket((struct sockaddr *)&address, &target.address, &target.port);
}

static int tear_down(void **state)
{
    (void)state;
    SSL_CTX_free(server);
    SSL_CTX_free(client);
    identity_free(&identity);
    return close(listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_opens_without_showing_the_secret),
        cmocka_unit_test(
            the_first_bytes_go_with_the_request_only_under_tls_and_count_only_if_taken),
        cmocka_unit_test(a_stranger_or_a_relay_at_the_address_gets_no_proof),
        cmocka_unit_test(another_key_hears_nothing),
        cmocka_unit_test(each_refusal_has_its_result),
        cmocka_unit_test(silence_ends_at_the_deadline_or_on_request),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
