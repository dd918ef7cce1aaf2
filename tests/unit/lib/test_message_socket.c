/* What every back end's message sockets, wakeups and waits promise. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/os/fd.h"
#include "lib/os/message_socket.h"
#include "lib/os/wakeup.h"
#include "tests/unit/unit.h"

static int ends[2];
static char sent[MESSAGE_SOCKET_MAX], got[MESSAGE_SOCKET_MAX];

static int open_pair(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (char)unit_random(&seed, 256);
    return !message_socket_pair(ends, false);
}

static int close_pair(void **state)
{
    (void)state;
    close(ends[0]);
    close(ends[1]);
    return 0;
}

static int lowest_free(void)
{
    int fd = dup(2);
    close(fd);
    return fd;
}

static bool is_stream(void)
{
    int type;
    getsockopt(ends[0], SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

static void expect_failure(size_t room, int cause)
{
    int passed;
    assert_int_equal(message_socket_receive(ends[1], got, room, &passed), -1);
    assert_int_equal(errno, cause);
    assert_int_equal(passed, -1);
}

TEST(messages_keep_their_bounds_and_descriptors)
{
    static const size_t sizes[] = {1, sizeof sent, 3, 8192, 5};
    for (size_t i = 0; i < 5; i++)
        assert_true(message_socket_send(ends[0], sent, sizes[i], i % 2 ? 2 : -1));
    shutdown(ends[0], SHUT_WR);
    for (size_t i = 0; i < 5; i++) {
        int passed;
        assert_int_equal(message_socket_receive(ends[1], got, sizeof got, &passed), sizes[i]);
        assert_memory_equal(got, sent, sizes[i]);
        assert_int_equal(fcntl(passed, F_GETFD), i % 2 ? FD_CLOEXEC : -1);
        close(passed);
    }
    assert_int_equal(message_socket_receive(ends[1], got, sizeof got, NULL), 0);
}

TEST(a_message_that_is_too_big_or_unwanted_leaks_nothing)
{
    int before = lowest_free();
    expect_failure(sizeof got, EAGAIN);
    assert_true(message_socket_send(ends[0], sent, 100, 2));
    assert_true(message_socket_send(ends[0], sent, 7, 2));
    expect_failure(99, EMSGSIZE);
    assert_int_equal(message_socket_receive(ends[1], got, 99, NULL), 7);
    assert_int_equal(lowest_free(), before);
}

TEST(a_full_table_loses_one_message)
{
    struct rlimit limit;
    int passed;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_true(message_socket_send(ends[0], sent, 100, 2));
    assert_true(message_socket_send(ends[0], sent, 7, -1));
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free(), limit.rlim_max});
    ssize_t size = message_socket_receive(ends[1], got, sizeof got, &passed);
    int cause = errno;
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(size, -1);
    assert_int_equal(cause, EMFILE);
    assert_int_equal(message_socket_receive(ends[1], got, sizeof got, NULL), 7);
}

TEST(a_full_socket_takes_no_part_of_a_message)
{
    size_t count = 0;
    while (message_socket_send(ends[0], sent, 100, -1))
        count++;
    assert_int_equal(errno, EAGAIN);
    while (count--)
        assert_int_equal(message_socket_receive(ends[1], got, sizeof got, NULL), 100);
    expect_failure(sizeof got, EAGAIN);
}

static void *send_largest(void *unused)
{
    message_socket_send(ends[0], sent, sizeof sent, 2);
    return unused;
}

TEST(a_message_may_be_larger_than_a_stream_holds)
{
    pthread_t sender;
    int passed;
    if (is_stream())
        setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
    pthread_create(&sender, NULL, send_largest, NULL);
    assert_true(fd_await(ends[1], false, 60000));
    assert_int_equal(message_socket_receive(ends[1], got, sizeof got, &passed), sizeof sent);
    pthread_join(sender, NULL);
    assert_memory_equal(got, sent, sizeof sent);
    assert_int_equal(close(passed), 0);
}

/* Random bytes, as from a program of another build. */
TEST(garbage_never_overruns_and_comes_to_an_end)
{
    for (uint64_t seed = 0, round = 0; round < 2000; round++) {
        char garbage[64];
        size_t size = 1 + unit_random(&seed, sizeof garbage), total = 0;
        for (size_t i = 0; i < size; i++)
            garbage[i] =
                (char)(unit_random(&seed, 3) ? 0 : unit_random(&seed, round % 2 ? 256 : 9));
        assert_int_equal(write(ends[0], garbage, size), size);
        shutdown(ends[0], SHUT_WR);
        for (ssize_t each; (each = message_socket_receive(ends[1], got, 8, NULL)); total++) {
            assert_true(each <= 8 && (each > 0 || errno == EMSGSIZE || errno == EMFILE));
            assert_true(total < size);
        }
        close_pair(NULL);
        assert_true(message_socket_pair(ends, false));
    }
}

TEST(a_wakeup_holds_until_it_is_cleared_and_closes_whole)
{
    int first = lowest_free(), wakeup = wakeup_open();
    assert_false(fd_await(wakeup, false, 0));
    for (int i = 0; i < 100000; i++)
        wakeup_signal(wakeup);
    assert_true(fd_await(wakeup, false, 0) && fd_await(wakeup, false, 0));
    wakeup_clear(wakeup);
    assert_false(fd_await(wakeup, false, 0));
    int after = lowest_free();
    wakeup_close(wakeup);
    for (int fd = first; fd < after; fd++)
        assert_int_equal(fcntl(fd, F_GETFD), -1);
}

#define WITH_PAIR(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wakeup_holds_until_it_is_cleared_and_closes_whole),
        WITH_PAIR(messages_keep_their_bounds_and_descriptors),
        WITH_PAIR(a_message_that_is_too_big_or_unwanted_leaks_nothing),
        WITH_PAIR(a_full_table_loses_one_message),
        WITH_PAIR(a_full_socket_takes_no_part_of_a_message),
        WITH_PAIR(a_message_may_be_larger_than_a_stream_holds),
        WITH_PAIR(garbage_never_overruns_and_comes_to_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
