/* A delay line between two taps, for kernels without netem: delay TAP TAP.
 *
 * Each line of input is "DELAY JITTER", one way and in microseconds, and is answered with an empty
 * line once it holds. Frames keep their order, and bursts stay whole (TSO), which makes it fast. */
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#define FRAME_MAX (66 * 1024)
#define QUEUED_MAX ((size_t)256 << 20) /* bytes each way; more are dropped */
#define BATCH 64
#define OFFLOAD_TCP (TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)
#define OFFLOAD_UDP 0x60 /* TUN_F_USO4 and TUN_F_USO6, which older headers lack */

struct frame {
    STAILQ_ENTRY(frame) later;
    int64_t due;
    size_t size;
    uint8_t bytes[];
};

struct way {
    int from, to;
    STAILQ_HEAD(, frame) frames;
    size_t queued;
};

struct setting {
    int64_t delay, jitter;
    unsigned short random[3];
};

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(1);
}

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int open_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0)
        fail(name);
    if (ioctl(tap, TUNSETOFFLOAD, OFFLOAD_TCP | OFFLOAD_UDP) < 0)
        ioctl(tap, TUNSETOFFLOAD, OFFLOAD_TCP);
    return tap;
}

static void take(struct way *way, struct setting *setting)
{
    static uint8_t bytes[FRAME_MAX];
    ssize_t size;
    for (int i = 0; i < BATCH && (size = read(way->from, bytes, sizeof bytes)) > 0; i++) {
        struct frame *frame = way->queued < QUEUED_MAX ? malloc(sizeof *frame + size) : NULL;
        if (!frame)
            continue;
        frame->due = now_us() + setting->delay - setting->jitter +
                     nrand48(setting->random) % (2 * setting->jitter + 1);
        frame->size = size;
        memcpy(frame->bytes, bytes, size);
        way->queued += size;
        STAILQ_INSERT_TAIL(&way->frames, frame, later);
    }
}

/* Returns when the next frame is due. */
static int64_t release(struct way *way)
{
    struct frame *frame;
    for (int i = 0; (frame = STAILQ_FIRST(&way->frames)); i++) {
        if (i == BATCH || frame->due > now_us())
            return frame->due;
        ssize_t written = write(way->to, frame->bytes, frame->size);
        (void)written; /* an end that is down loses its frames */
        way->queued -= frame->size;
        STAILQ_REMOVE_HEAD(&way->frames, later);
        free(frame);
    }
    return INT64_MAX;
}

static bool read_setting(struct setting *setting)
{
    char line[64], *rest;
    if (!fgets(line, sizeof line, stdin))
        return false;
    setting->delay = llabs(strtoll(line, &rest, 10));
    setting->jitter = llabs(strtoll(rest, NULL, 10));
    return write(STDOUT_FILENO, "\n", 1) == 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int a = open_tap(argv[1]), b = open_tap(argv[2]);
    struct way ways[] = {{a, b, STAILQ_HEAD_INITIALIZER(ways[0].frames), 0},
                         {b, a, STAILQ_HEAD_INITIALIZER(ways[1].frames), 0}};
    struct pollfd fds[] = {{a, POLLIN, 0}, {b, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    struct setting setting = {0};
    do {
        int64_t due = INT64_MAX;
        for (int i = 0; i < 2; i++) {
            if (fds[i].revents & POLLERR) /* the tap was deleted */
                _exit(0);
            if (fds[i].revents)
                take(&ways[i], &setting);
            int64_t next = release(&ways[i]);
            due = next < due ? next : due;
        }
        int64_t wait = due - now_us();
        struct timespec timeout = {wait > 0 ? wait / 1000000 : 0,
                                   wait > 0 ? wait % 1000000 * 1000 : 0};
        if (ppoll(fds, 3, due == INT64_MAX ? NULL : &timeout, NULL) < 0)
            fail("ppoll");
    } while (!fds[2].revents || read_setting(&setting));
    _exit(0);
}
