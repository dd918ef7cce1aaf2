/* The UDP port and udp_sender, over loopback. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "services/mesh/dataplane/udp_sender.h"
#include "tests/unit/unit.h"

#define READERS 3

static struct udp_port near, far;
static struct counters counters;
static uint8_t slot[UDP_SLOT_SIZE], bytes[200 * 1436];

static bool open_somewhere(struct udp_port *port)
{
    for (size_t i = 0; i < 100; i++) {
        uint16_t number;
        random_bytes(&number, sizeof number);
        if (udp_open(port, 20000 + number % 10000, READERS, &(struct error){0}))
            return true;
    }
    return false;
}

static int open_ports(void **state)
{
    (void)state;
    counters = (struct counters){0};
    return !open_somewhere(&near) || !open_somewhere(&far);
}

static int close_ports(void **state)
{
    (void)state;
    udp_close(&near);
    udp_close(&far);
    return 0;
}

static void send_to(const char *remote, const char *local, const uint16_t *sizes, size_t count)
{
    struct tunnel_path path = {.port = far.number};
    assert_true(address_parse(remote, &path.remote) && address_parse(local, &path.local));
    struct udp_sender sender;
    udp_sender_init(&sender, &path);
    struct udp_sender_load load = {bytes, sizes, count, NULL};
    int fd = udp_open_sender(&near);
    udp_sender_send(&sender, &near, fd, &load, &counters, 1);
    close(fd);
    assert_int_equal(load.count, 0);
}

static struct udp_received receive(size_t socket)
{
    struct udp_received received;
    assert_int_equal(poll(&(struct pollfd){far.sockets[socket], POLLIN, 0}, 1, 30000), 1);
    assert_int_equal(udp_receive(far.sockets[socket], slot, &received, 1), 1);
    assert_int_equal(received.path.port, near.number);
    return received;
}

static void first_word(uint8_t value)
{
    memset(bytes, 0, sizeof bytes);
    bytes[3] = value;
}

TEST(a_port_in_use_is_refused_although_its_own_sockets_share_it)
{
    struct udp_port second;
    struct error error;
    assert_false(udp_open(&second, near.number, READERS, &error));
    assert_int_equal(error.number, EADDRINUSE);
}

TEST(datagrams_wait_by_their_first_word_and_never_at_a_sender)
{
    int sender = udp_open_sender(&far);
    for (uint8_t word = 0; word < 10; word++) {
        first_word(word);
        send_to("127.0.0.1", "127.0.0.1", &(uint16_t){40}, 1);
        assert_int_equal(receive(word ? 1 + word % READERS : 0).batch.bytes[3], word);
    }
    send_to("127.0.0.1", "127.0.0.1", &(uint16_t){1}, 1);
    assert_int_equal(receive(0).batch.size, 1);
    close(sender);
}

TEST(datagrams_leave_from_the_local_address_or_from_any_once_it_has_gone)
{
    first_word(0);
    send_to("127.0.0.3", "127.0.0.2", &(uint16_t){40}, 1);
    struct udp_path path = receive(0).path;
    assert_string_equal(address_format(&path.remote).text, "127.0.0.2");
    assert_string_equal(address_format(&path.local).text, "127.0.0.3");

    send_to("127.0.0.1", "192.0.2.7", (uint16_t[]){40, 40}, 2);
    path = receive(0).path;
    assert_string_equal(address_format(&path.remote).text, "127.0.0.1");
    assert_int_equal(counters.counts[COUNTER_SEND_FAILED], 0);
    assert_int_equal(counters.counts[COUNTER_OFFLOADS_REFUSED], 0);
}

TEST(udp_batches_keep_every_boundary)
{
    static const uint16_t choices[] = {40, 44, 1436};
    uint16_t sizes[120];
    uint64_t seed = 1;
    first_word(0);
    for (size_t round = 0; round < 30; round++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = i && unit_random(&seed, (uint32_t)(1 + round * round))
                           ? sizes[i - 1]
                           : choices[unit_random(&seed, COUNT_OF(choices))];
        send_to("127.0.0.1", "127.0.0.1", sizes, COUNT_OF(sizes));
        for (size_t i = 0; i < COUNT_OF(sizes);)
            for (struct udp_batch rest = receive(0).batch; rest.size; rest.size -= sizes[i++])
                assert_int_equal(rest.size < rest.step ? rest.size : rest.step, sizes[i]);
    }
    assert_int_equal(counters.counts[COUNTER_OFFLOADS_REFUSED], 0);
}

#define PORT_TEST(name) cmocka_unit_test_setup_teardown(name, open_ports, close_ports)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PORT_TEST(a_port_in_use_is_refused_although_its_own_sockets_share_it),
        PORT_TEST(datagrams_wait_by_their_first_word_and_never_at_a_sender),
        PORT_TEST(datagrams_leave_from_the_local_address_or_from_any_once_it_has_gone),
        PORT_TEST(udp_batches_keep_every_boundary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
