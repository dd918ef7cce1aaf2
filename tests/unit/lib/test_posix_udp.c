/* The plain back end, whichever one is built, over loopback. */
#include "lib/os/posix/udp.c" // NOLINT(bugprone-suspicious-include)

#include <poll.h>

#include "tests/unit/unit.h"

static int egress;

static int choose(const struct address *to, unsigned heard_on)
{
    (void)to;
    (void)heard_on;
    return egress;
}

static void expect_echo(const struct udp_port *port, const struct udp_path *path,
                        struct udp_received *got)
{
    static uint8_t slot[UDP_SLOT_SIZE];
    const struct udp_batch batches[] = {{(const uint8_t *)"one", 3, 3},
                                        {(const uint8_t *)"four", 4, 4}};
    assert_int_equal(udp_send(port, port->sockets[0], path, batches, 2), 2);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(poll(&(struct pollfd){port->sockets[0], .events = POLLIN}, 1, 10000), 1);
        assert_int_equal(udp_receive(port->sockets[0], slot, got, 1), 1);
        assert_int_equal(got->batch.size, batches[i].size);
        assert_memory_equal(got->batch.bytes, batches[i].bytes, batches[i].size);
        assert_true(address_equal(&got->path.local, &path->remote));
        assert_true(address_equal(&got->path.remote, &path->remote));
        assert_int_equal(got->path.port, path->port);
        assert_int_equal(got->path.ecn, path->ecn);
    }
}

TEST(ipv4_goes_through_the_ipv6_socket_with_a_source_or_an_interface)
{
    struct udp_port port, second;
    struct error error;
    struct sockaddr_in6 bound;
    assert_true(udp_open(&port, 0, 4, &error));
    getsockname(port.sockets[0], (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    struct udp_path path = {{AF_INET, {127, 0, 0, 1}}, .port = ntohs(bound.sin6_port)};
    assert_false(udp_open(&second, path.port, 1, &error));
    assert_int_equal(error.cause, CAUSE_IN_USE);
    struct udp_received got;
    udp_egress_set(choose);
    expect_echo(&port, &path, &got);
    path = got.path;
    path.ecn = 2;
    expect_echo(&port, &path, &got);
    egress = (int)path.index;
    assert_true(egress > 0);
    expect_echo(&port, &path, &got);
    for (size_t i = 0; i < 2; i++) {
        egress = i ? -1 : 30000; /* no way, and an interface that is not there */
        assert_int_equal(udp_send(&port, port.sockets[0], &path, &got.batch, 1), 0);
    }
    assert_int_equal(errno, ENETUNREACH);
    udp_close(&port);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_goes_through_the_ipv6_socket_with_a_source_or_an_interface),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
