/* Checks of the machine, memory, threads, processes and what passes between them. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "lib/base/clock.h"
#include "lib/os/fd.h"
#include "lib/os/loop.h"
#include "lib/os/machine.h"
#include "lib/os/message_socket.h"
#include "lib/os/pages.h"
#include "lib/os/power.h"
#include "lib/os/privilege.h"
#include "lib/os/process.h"
#include "lib/os/random.h"
#include "lib/os/sandbox.h"
#include "lib/os/sched.h"
#include "lib/os/shared.h"
#include "lib/os/socket.h"
#include "lib/os/spawn.h"
#include "lib/os/system.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "selftest/check.h"

#define BLOCK (1 << 20)

static void check_machine(struct arena *arena, struct error *error)
{
    char boot[MACHINE_BOOT_ID_LENGTH + 1] = "", again[sizeof boot] = "";
    uint8_t first[16], second[sizeof first];
    check_note(CHECK_OK, "%zu processors, %s AES instructions", sched_cpu_count(),
               machine_has_aes() ? "with" : "without");
    sched_prefer_short_slices();
    EXPECT(*system_release(arena));
    EXPECT(system_withholds_file(EPERM) == system_is_macos() && !system_withholds_file(EACCES));
    EXPECT(!system_runs("no such thing"));
    HOPE(system_runs("fourwire-selftest"), "other programs cannot be seen");
    EXPECT(machine_boot_id(boot, error) && machine_boot_id(again, error));
    EXPECT(*boot && strcmp(boot, again) == 0);
    int64_t uptime = machine_uptime_ms();
    clock_sleep_ms(5);
    EXPECT(uptime > 0 && machine_uptime_ms() > uptime);
    struct machine_load load = machine_load();
    EXPECT(load.process && load.thread && load.machine_busy <= load.machine_all);
    HOPE(load.machine_all, "the machine's load cannot be read");
    random_bytes(first, sizeof first);
    random_bytes(second, sizeof second);
    EXPECT(memcmp(first, second, sizeof first) != 0);
    random_hex(boot, sizeof boot);
    EXPECT(strspn(boot, "0123456789abcdef") == sizeof boot - 1);
    EXPECT(privilege_check_program(error));
}

static void check_memory(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    pages_prepare_heap();
    uint8_t *pages = pages_map(BLOCK);
    EXPECT(pages[BLOCK - 1] == 0);
    memset(pages, 1, BLOCK);
    pages_release(pages, BLOCK);
    memset(pages, 2, BLOCK);
    pages_unmap(pages, BLOCK);
    pages_release_heap();
    pages_release_library((const void *)zmq_strerror);
    EXPECT(*zmq_strerror(EINVAL));

    int fd = shared_create(BLOCK);
    NEED(fd >= 0 && shared_is_fixed(fd, BLOCK));
    EXPECT(!shared_is_fixed(fd, BLOCK / 2));
    uint8_t *one = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint8_t *other = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, fd, 0);
    NEED(one != MAP_FAILED && other != MAP_FAILED);
    one[BLOCK - 1] = 7;
    EXPECT(other[BLOCK - 1] == 7);
    HOPE(ftruncate(fd, BLOCK / 2) < 0, "shared memory can be resized");
}

static void *signal_wakeup(void *wakeup)
{
    thread_set_name("self-test");
    wakeup_signal(*(int *)wakeup);
    return NULL;
}

static void check_threads(struct arena *arena, struct error *error)
{
    (void)arena;
    pthread_t thread;
    pthread_cond_t cond;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int wakeup = wakeup_open();
    NEED(wakeup >= 0 && !check_readable(wakeup, 0));
    NEED(thread_start(&thread, "self-test", signal_wakeup, &wakeup, error));
    EXPECT(check_readable(wakeup, CHECK_WAIT_MS));
    pthread_join(thread, NULL);
    wakeup_clear(wakeup);
    EXPECT(!check_readable(wakeup, 0));
    wakeup_close(wakeup);
    sigset_t blocked = thread_blocked_signals();
    EXPECT(sigismember(&blocked, SIGTERM) == 1);
    thread_cond_init(&cond);
    pthread_mutex_lock(&mutex);
    int64_t began = clock_ms();
    EXPECT(!thread_cond_wait_ms(&cond, &mutex, 20) && clock_ms() - began >= 19);
    pthread_mutex_unlock(&mutex);
}

/* Each callback causes the next: a post, a timer, a descriptor, a ZeroMQ socket. */
struct relay {
    struct loop *loop;
    int ends[2];
    void *in, *out;
    bool finished;
};

static void on_message(void *context)
{
    struct relay *relay = context;
    relay->finished = zmq_recv(relay->in, &(char){0}, 1, ZMQ_DONTWAIT) == 1;
    loop_stop(relay->loop);
}

static void on_byte(void *context)
{
    struct relay *relay = context;
    loop_unwatch(relay->loop, relay->ends[0]);
    EXPECT(zmq_send(relay->out, "z", 1, 0) == 1);
}

static void on_timer(void *context)
{
    EXPECT(write(((struct relay *)context)->ends[1], "b", 1) == 1);
}

static void on_post(void *context)
{
    loop_after(((struct relay *)context)->loop, 1, on_timer, context);
}

static void check_loop(struct arena *arena, struct error *error)
{
    (void)arena;
    void *zmq = zmq_ctx_new();
    struct relay relay = {
        .loop = loop_new(error), .in = zmq_socket(zmq, ZMQ_PAIR), .out = zmq_socket(zmq, ZMQ_PAIR)};
    NEED(relay.loop && fd_pipe(relay.ends));
    NEED(zmq_bind(relay.in, "ipc://pair") == 0 && zmq_connect(relay.out, "ipc://pair") == 0);
    loop_watch(relay.loop, relay.ends[0], on_byte, &relay);
    loop_watch_socket(relay.loop, relay.in, on_message, &relay);
    loop_after(relay.loop, 0, on_message, &relay);
    loop_cancel(relay.loop, on_message, &relay);
    loop_post(relay.loop, on_post, &relay);
    loop_run(relay.loop);
    EXPECT(relay.finished);
    loop_drain(relay.loop);
    loop_free(relay.loop);
}

static void check_signals(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct rlimit files;
    process_raise_file_limit();
    NEED(getrlimit(RLIMIT_NOFILE, &files) == 0);
    check_note(files.rlim_cur < 1024 ? CHECK_PARTLY : CHECK_OK, "%llu open files",
               (unsigned long long)files.rlim_cur);
    int signals = process_signals_open();
    NEED(signals >= 0 && kill(getpid(), SIGHUP) == 0);
    EXPECT(check_readable(signals, CHECK_WAIT_MS) && process_signals_next(signals) == SIGHUP);
    EXPECT(process_signals_next(signals) == 0);
}

static void check_messages(struct arena *arena, struct error *error)
{
    (void)error;
    char *bytes = arena_alloc(arena, MESSAGE_SOCKET_MAX);
    int ends[2], pipe[2], passed = -1;
    EXPECT(message_socket_open() >= 0);
    NEED(message_socket_pair(ends, false) && fd_pipe(pipe));
    EXPECT(message_socket_receive(ends[1], bytes, 1, NULL) < 0 && errno == EAGAIN);
    NEED(message_socket_send(ends[0], bytes, MESSAGE_SOCKET_MAX, -1));
    NEED(message_socket_send(ends[0], "two", 3, pipe[1]));
    EXPECT(message_socket_receive(ends[1], bytes, MESSAGE_SOCKET_MAX, NULL) == MESSAGE_SOCKET_MAX);
    NEED(message_socket_receive(ends[1], bytes, MESSAGE_SOCKET_MAX, &passed) == 3 && passed >= 0);
    EXPECT(write(passed, "p", 1) == 1 && check_readable(pipe[0], CHECK_WAIT_MS));
    close(ends[0]);
    EXPECT(message_socket_receive(ends[1], bytes, 1, NULL) == 0);
}

/* A parent starts this program again and then ends, which must end that child too. */
static void check_spawn(struct arena *arena, struct error *error)
{
    (void)error;
    char program[PATH_MAX], sibling[PATH_MAX], byte = 0;
    int ends[2], status = -1;
    NEED(spawn_own_path(program) && spawn_sibling("fourwire-selftest", sibling));
    EXPECT(strcmp(program, sibling) == 0);
    NEED(fd_pipe(ends));
    pid_t parent = fork();
    NEED(parent >= 0);
    if (!parent) {
        char *const argv[] = {program, CHECK_CHILD_ARGUMENT, NULL};
        setenv(SPAWN_PARENT_VARIABLE, arena_format(arena, "%d", getpid()), true);
        NEED(spawn_bound(argv, process_environment(), -1, ends[1]) > 0);
        NEED(check_readable(ends[0], 3 * CHECK_WAIT_MS) && read(ends[0], &byte, 1) == 1);
        check_end();
    }
    close(ends[1]);
    spawn_await_exit(parent, 4 * CHECK_WAIT_MS);
    EXPECT(waitpid(parent, &status, 0) == parent && status == 0);
    EXPECT(check_readable(ends[0], CHECK_WAIT_MS) && read(ends[0], &byte, 1) == 0);

    NEED(fd_pipe(ends) && (parent = fork()) >= 0);
    if (!parent)
        _exit(!spawn_detach(ends[1]) || getsid(0) != getpid() ||
              write(CHECK_CHILD_FD, "d", 1) != 1);
    EXPECT(waitpid(parent, &status, 0) == parent && status == 0 && check_readable(ends[0], 0));
}

static void check_sleep(struct arena *arena, struct error *error)
{
    (void)arena;
    int hold = power_keep_awake(error);
    if (hold >= 0)
        power_allow_sleep(hold);
    else
        check_note(system_is_macos() ? CHECK_FAILED : CHECK_PARTLY, "%s", error->text);
}

static void check_sandbox(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    NEED(open("outside", O_CREAT | O_WRONLY, 0600) >= 0 && mkdir("run", 0700) == 0);
    if (!sandbox_is_wanted()) {
        check_note(CHECK_PARTLY, "services are not confined here");
        return;
    }
    bool files = sandbox_files(SANDBOX_OFFLINE, "run");
    HOPE(files, "files cannot be hidden");
    EXPECT(!files || open("outside", O_RDONLY) < 0);
    HOPE(sandbox_capabilities(SANDBOX_OFFLINE), "capabilities cannot be dropped");
    bool calls = sandbox_calls(SANDBOX_OFFLINE);
    HOPE(calls, "calls cannot be filtered");
    EXPECT(!calls || socket_open(AF_INET, SOCK_STREAM) < 0);
}

const struct check process_checks[] = {
    {"machine", check_machine},       {"memory", check_memory},
    {"threads", check_threads},       {"event loop", check_loop},
    {"signals", check_signals},       {"messages", check_messages},
    {"child processes", check_spawn}, {"staying awake", check_sleep},
    {"sandbox", check_sandbox},       {0}};
