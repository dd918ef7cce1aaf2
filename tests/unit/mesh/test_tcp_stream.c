/* IKE and ESP in a stream: what tcp_sender writes into a small socket, tcp_frames reads back. */
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "services/mesh/dataplane/tcp_frames.h"
#include "services/mesh/dataplane/tcp_sender.h"
#include "tests/unit/unit.h"

#define MESSAGES 600
#define URGENT 0xff /* fills a message that was queued */

struct reader {
    int fd;
    struct tcp_frames frames;
    const uint16_t *sizes;
    size_t count, urgent;
};

static void read_some(struct reader *reader, size_t most)
{
    uint8_t bytes[8192];
    ssize_t size = read(reader->fd, bytes, most);
    struct cursor input = cursor_over(bytes, size > 0 ? (size_t)size : 0), message;
    enum tcp_frames_result result;
    while ((result = tcp_frames_next(&reader->frames, &input, &message)) == TCP_FRAMES_MESSAGE) {
        bool urgent = message.next[0] == URGENT;
        assert_int_equal(message.left, urgent ? 9 : reader->sizes[reader->count]);
        for (size_t i = 0; i < message.left; i++)
            assert_int_equal(message.next[i], urgent ? URGENT : reader->count % URGENT);
        ++*(urgent ? &reader->urgent : &reader->count);
    }
    assert_int_equal(result, TCP_FRAMES_MORE);
}

TEST(messages_stay_whole_and_in_order_however_the_socket_cuts_them)
{
    static uint8_t bytes[MESSAGES * 1436];
    uint16_t sizes[MESSAGES];
    uint64_t seed = 1;
    for (size_t i = 0, at = 0; i < MESSAGES; at += sizes[i++])
        memset(bytes + at, (int)(i % URGENT), sizes[i] = 1 + unit_random(&seed, 1436));
    int ends[2];
    assert_true(socket_pair(ends) && socket_set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 4096));
    struct tcp_sender sender;
    struct counters counters = {0};
    struct reader reader = {ends[1], {.prefix_left = TCP_FRAMES_PREFIX_SIZE}, .sizes = sizes};
    struct udp_sender_load load = {bytes, sizes, MESSAGES, NULL};
    size_t queued = 0, cut = 0;
    tcp_sender_init(&sender, ends[0], true);
    while (reader.count < MESSAGES || reader.urgent < queued) {
        tcp_sender_send(&sender, &load, &counters);
        cut += !tcp_sender_flush(&sender);
        if (load.count && !unit_random(&seed, 8))
            queued += tcp_sender_queue(&sender, memset((uint8_t[9]){0}, URGENT, 9), 9);
        read_some(&reader, 1 + unit_random(&seed, unit_random(&seed, 2) ? 8 : 8192));
    }
    assert_true(cut && queued);

    close(ends[1]);
    load = (struct udp_sender_load){bytes, sizes, 3, NULL};
    tcp_sender_send(&sender, &load, &counters);
    assert_true(!load.count && counters.counts[COUNTER_SEND_FAILED] == 3);
    tcp_sender_destroy(&sender);
    buffer_free(&reader.frames.partial);
    close(ends[0]);
}

TEST(a_wrong_prefix_or_a_length_under_two_ends_the_stream)
{
    static const struct {
        const char *bytes;
        size_t size;
        enum tcp_frames_result result;
    } rows[] = {{"G", 1, TCP_FRAMES_BROKEN},           {"IKETC", 5, TCP_FRAMES_MORE},
                {"IKETCp", 6, TCP_FRAMES_BROKEN},      {"IKETCP\0", 7, TCP_FRAMES_MORE},
                {"IKETCP\0\0", 8, TCP_FRAMES_BROKEN},  {"IKETCP\0\1", 8, TCP_FRAMES_BROKEN},
                {"IKETCP\0\2", 8, TCP_FRAMES_MESSAGE}, {"IKETCP\0\3", 8, TCP_FRAMES_MORE}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct tcp_frames frames = {.prefix_left = TCP_FRAMES_PREFIX_SIZE};
        struct cursor input = cursor_over(rows[i].bytes, rows[i].size), message;
        assert_int_equal(tcp_frames_next(&frames, &input, &message), rows[i].result);
        buffer_free(&frames.partial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_stay_whole_and_in_order_however_the_socket_cuts_them),
        cmocka_unit_test(a_wrong_prefix_or_a_length_under_two_ends_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
