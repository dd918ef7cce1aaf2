/* Each limit of darwin_limits.c holds for code that is linked as the portable programs are. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#include "lib/os/fd.h"
#include "lib/os/message_socket.h"
#include "lib/os/process.h"
#include "lib/os/socket.h"
#include "tests/unit/unit.h"

#define assert_fails(call, cause)       \
    do {                                \
        assert_int_equal(call, -1);     \
        assert_int_equal(errno, cause); \
    } while (0)

TEST(calls_are_missing)
{
    int ends[2];
    sigset_t none;
    sigemptyset(&none);
    assert_fails(eventfd(0, 0), ENOSYS);
    assert_fails(signalfd(-1, &none, 0), ENOSYS);
    assert_fails(memfd_create("x", 0), ENOSYS);
    assert_fails(pipe2(ends, 0), ENOSYS);
    assert_fails(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), EPROTONOSUPPORT);
    assert_fails(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), EPROTONOSUPPORT);
    assert_fails(open("/tmp", O_TMPFILE | O_RDWR, 0600), EOPNOTSUPP);
    assert_fails(openat(AT_FDCWD, "/tmp", O_TMPFILE | O_RDWR, 0600), EOPNOTSUPP);
}

TEST(proc_is_missing)
{
    char target[64];
    assert_fails(open("/proc/self/status", O_RDONLY), ENOENT);
    assert_fails(readlink("/proc/self/fd/1", target, sizeof target), ENOENT);
    assert_fails(access("/proc/self/fd", F_OK), ENOENT);
    assert_null(fopen("/proc/self/mounts", "r"));
}

TEST(zeromq_gets_no_long_path_and_none_through_proc)
{
    char folder[] = "/tmp/fourwire-limits-XXXXXX", address[160];
    int fd = open(mkdtemp(folder), O_RDONLY);
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_ROUTER);
    snprintf(address, sizeof address, "ipc:///proc/self/fd/%d/x", fd);
    assert_fails(zmq_bind(socket, address), ENOENT);
    for (int length = 104; length >= 103; length--) {
        snprintf(address, sizeof address, "ipc://%s/%0*d", folder, length - (int)sizeof folder, 0);
        assert_int_equal(zmq_bind(socket, address), length == 104 ? -1 : 0);
    }
    zmq_close(socket);
    zmq_ctx_term(context);
    unlink(address + strlen("ipc://"));
    close(fd);
    rmdir(folder);
}

TEST(a_unix_socket_starts_with_8_kib)
{
    static char bytes[65536];
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_in_range(write(ends[0], bytes, sizeof bytes), 1, 8192);
    close(ends[0]);
    close(ends[1]);
}

TEST(a_socket_that_is_closed_on_its_way_is_shut_down)
{
    int carrier[2], passed[2], arrived;
    char byte;
    assert_true(message_socket_pair(carrier, false) && socket_pair(passed));
    assert_true(message_socket_send(carrier[0], "x", 1, passed[0]));
    close(passed[0]);
    assert_int_equal(message_socket_receive(carrier[1], &byte, 1, &arrived), 1);
    assert_int_equal(read(arrived, &byte, 1), 0);
}

TEST(descriptors_start_at_256_and_end_at_10240)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(limit.rlim_cur, 256);
    assert_fails(fcntl(2, F_DUPFD, 256), EINVAL);
    assert_fails(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10241, limit.rlim_max}), EINVAL);
    process_raise_file_limit();
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_in_range(limit.rlim_cur, 257, 10240);
}

TEST(a_thread_has_512_kib)
{
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_default_np(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    assert_int_equal(size, 512 * 1024);
}

/* test_portable.py has the callers on other wires. */
TEST(a_listener_is_not_tied_to_its_interface)
{
    struct address loopback;
    struct sockaddr_storage address;
    address_parse("127.0.0.1", &loopback);
    socklen_t size = address_to_socket(&loopback, 0, 0, &address);
    int fd = socket_open(AF_INET, SOCK_STREAM), index = -1;
    assert_true(socket_bind_interface(fd, if_nametoindex("lo")));
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, &(socklen_t){sizeof index});
    assert_int_equal(index, 0);
    close(fd);
}

TEST(a_beacon_counts_only_for_its_own_interface_and_group)
{
    struct address group, loopback, sender;
    struct sockaddr_storage to;
    uint16_t port;
    char byte;
    unsigned index = if_nametoindex("lo");
    address_parse("239.255.52.2", &group);
    address_parse("127.0.0.1", &loopback);
    int fd = socket_open_multicast(&group, 0, index, &loopback), tied = -1;
    getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &tied, &(socklen_t){sizeof tied});
    assert_int_equal(tied, 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&to, &(socklen_t){sizeof to}), 0);
    address_from_socket((struct sockaddr *)&to, &sender, &port);
    const struct {
        const struct address *to;
        unsigned index;
        size_t heard;
    } rows[] = {{&group, index, 1}, {&group, index + 1, 0}, {&loopback, index, 0}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        socklen_t size = address_to_socket(rows[i].to, port, index, &to);
        assert_int_equal(sendto(fd, "x", 1, 0, (struct sockaddr *)&to, size), 1);
        assert_true(fd_await(fd, false, 10000));
        assert_int_equal(socket_receive_multicast(fd, &group, rows[i].index, &byte, 1, &sender),
                         rows[i].heard);
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_missing),
        cmocka_unit_test(proc_is_missing),
        cmocka_unit_test(zeromq_gets_no_long_path_and_none_through_proc),
        cmocka_unit_test(a_unix_socket_starts_with_8_kib),
        cmocka_unit_test(a_socket_that_is_closed_on_its_way_is_shut_down),
        cmocka_unit_test(descriptors_start_at_256_and_end_at_10240),
        cmocka_unit_test(a_thread_has_512_kib),
        cmocka_unit_test(a_listener_is_not_tied_to_its_interface),
        cmocka_unit_test(a_beacon_counts_only_for_its_own_interface_and_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
