#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/ipc/handoff.h"
#include "lib/ipc/ring.h"
#include "lib/os/message_socket.h"
#include "lib/os/thread.h"
#include "tests/unit/unit.h"

static struct ring *ours, *theirs;
static int memory;
static struct error error;

static int open_ring(void **state)
{
    (void)state;
    int wakeup[2];
    assert_true(message_socket_pair(wakeup, false));
    ours = ring_create(wakeup[0], &memory, &error);
    theirs = ring_attach(wakeup[1], memory, &error);
    return !ours || !theirs;
}

static int close_ring(void **state)
{
    (void)state;
    if (ours)
        ring_close(ours);
    ring_close(theirs);
    return close(memory);
}

static bool rang(struct ring *ring, int wait_ms)
{
    return poll(&(struct pollfd){ring_wakeup_fd(ring), POLLIN, 0}, 1, wait_ms) == 1;
}

TEST(bytes_are_contiguous_across_the_seam_both_ways)
{
    struct ring *ends[] = {ours, theirs};
    size_t size;
    for (size_t i = 0; i < 2; i++) {
        ring_produce(ends[i], RING_SIZE - 3);
        ring_consume(ends[!i], RING_SIZE - 3);
        memcpy(ring_writable(ends[i], &size), i ? "transfer" : "gateway.", 9);
        assert_int_equal(size, RING_SIZE);
        ring_produce(ends[i], 9);
    }
    assert_string_equal((const char *)ring_readable(theirs, &size), "gateway.");
    assert_string_equal((const char *)ring_readable(ours, &size), "transfer");
    ring_consume(theirs, 3);
    ring_consume(ours, 3);
    assert_string_equal((const char *)ring_readable(theirs, &size), "eway.");
    assert_string_equal((const char *)ring_readable(ours, &size), "nsfer");
}

TEST(the_wakeup_rings_once_and_only_for_a_sleeper_whose_wish_is_met)
{
    ring_produce(ours, 10);
    assert_false(ring_arm(theirs, 10, 0));
    ring_produce(ours, 10);
    assert_true(ring_arm(theirs, 100, 0));
    ring_produce(ours, 79);
    assert_false(rang(theirs, 0));
    ring_produce(ours, 1);
    ring_produce(ours, RING_SIZE - 100);
    assert_true(rang(theirs, 0) && ring_disarm(theirs, true));
    assert_false(rang(theirs, 0));

    assert_true(ring_arm(ours, 0, 2));
    ring_consume(theirs, 1);
    assert_false(rang(ours, 0));
    ring_consume(theirs, 1);
    assert_true(rang(ours, 0));
}

TEST(what_a_closed_end_wrote_can_still_be_read)
{
    size_t size;
    memcpy(ring_writable(ours, &size), "bye", 4);
    ring_produce(ours, 4);
    ring_close(ours);
    ours = NULL;
    assert_true(ring_arm(theirs, 5, 0) && rang(theirs, 0));
    assert_false(ring_disarm(theirs, true));
    assert_string_equal((const char *)ring_readable(theirs, &size), "bye");
}

TEST(an_impossible_counter_ends_the_stream)
{
    size_t size;
    ring_produce(ours, RING_SIZE + 1);
    ring_readable(theirs, &size);
    assert_int_equal(size, 0);
    assert_true(ring_arm(theirs, 1, 0) && rang(theirs, 0));
    assert_false(ring_disarm(theirs, true));
}

TEST(only_memory_that_cannot_shrink_is_mapped)
{
    FILE *file = tmpfile();
    struct stat status;
    assert_int_equal(fstat(memory, &status), 0);
    assert_int_equal(ftruncate(memory, 0), -1);
    assert_int_equal(ftruncate(fileno(file), status.st_size), 0);
    assert_int_equal(pwrite(fileno(file), &(uint64_t){1}, 8, 0), 8);
    assert_null(ring_attach(-1, fileno(file), &error));
    fclose(file);
}

#define ROUNDS 50000

static bool take_byte(struct ring *ring)
{
    while (ring_arm(ring, 1, 0)) {
        if (!rang(ring, 10000) || !ring_disarm(ring, true))
            return false;
    }
    ring_consume(ring, 1);
    return true;
}

static void *echo(void *unused)
{
    for (size_t i = 0; i < ROUNDS && take_byte(theirs); i++)
        ring_produce(theirs, 1);
    return unused;
}

TEST(no_wake_up_is_lost)
{
    pthread_t thread;
    assert_true(thread_start(&thread, "echo", echo, NULL, &error));
    for (size_t i = 0; i < ROUNDS; i++) {
        ring_produce(ours, 1);
        assert_true(take_byte(ours));
    }
    pthread_join(thread, NULL);
}

TEST(a_handoff_carries_its_descriptor_and_outlives_its_sender)
{
    int pair[2], fd;
    struct arena arena = {0};
    struct msg_handoff got;
    assert_true(message_socket_pair(pair, true));
    assert_false(handoff_receive(pair[1], schema_handoff(), &got, &fd, &arena, &error));
    assert_int_equal(error.number, EAGAIN);
    assert_true(message_socket_send(pair[0], "\xc1", 1, -1));
    assert_false(handoff_receive(pair[1], schema_handoff(), &got, &fd, &arena, &error));

    assert_true(handoff_send(pair[0], schema_handoff(), &(struct msg_handoff){.kind = "stream"},
                             memory, &error));
    assert_true(message_socket_send(pair[1], "unread", 6, -1));
    close(pair[0]);
    assert_true(handoff_receive(pair[1], schema_handoff(), &got, &fd, &arena, &error));
    assert_string_equal(got.kind, "stream");
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    close(fd);
    assert_false(handoff_receive(pair[1], schema_handoff(), &got, &fd, &arena, &error));
    assert_int_equal(error.fault, FAULT_DOWN);
    close(pair[1]);
    arena_free(&arena);
}

#define RING_TEST(name) cmocka_unit_test_setup_teardown(name, open_ring, close_ring)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(bytes_are_contiguous_across_the_seam_both_ways),
        RING_TEST(the_wakeup_rings_once_and_only_for_a_sleeper_whose_wish_is_met),
        RING_TEST(what_a_closed_end_wrote_can_still_be_read),
        RING_TEST(an_impossible_counter_ends_the_stream),
        RING_TEST(only_memory_that_cannot_shrink_is_mapped),
        RING_TEST(no_wake_up_is_lost),
        RING_TEST(a_handoff_carries_its_descriptor_and_outlives_its_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
