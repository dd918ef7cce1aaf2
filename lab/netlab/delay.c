/* A delay line between two taps, for kernels without netem: delay TAP TAP.
 *
 * Each line of input is "DELAY JITTER RATE BUFFER LOSS", and is answered with an empty line once it
 * holds. Times are one way and in microseconds. RATE is in kbit/s, or 0 for no limit; a frame that
 * would queue for longer than BUFFER is dropped. LOSS is in frames a million. Frames keep their
 * order. Bursts stay whole (TSO), which makes it fast, except on a slow or lossy line. */
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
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
#define TCP_HEADER 32 /* with timestamps */
#define SLOW_KBIT 200000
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
    double busy_until; /* with the frames that have queued for the rate */
};

struct setting {
    int64_t delay, jitter, kbit, buffer, loss;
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
    return tap;
}

static void set_offload(int tap, const struct setting *setting)
{
    if (setting->loss || (setting->kbit && setting->kbit < SLOW_KBIT))
        ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM);
    else if (ioctl(tap, TUNSETOFFLOAD, OFFLOAD_TCP | OFFLOAD_UDP) < 0)
        ioctl(tap, TUNSETOFFLOAD, OFFLOAD_TCP);
}

/* What was read is a virtio header and a frame. Each segment of a burst has headers of its own. */
static size_t size_on_wire(const uint8_t *bytes, size_t size)
{
    struct virtio_net_hdr header;
    memcpy(&header, bytes, sizeof header);
    size -= sizeof header;
    if (header.gso_type == VIRTIO_NET_HDR_GSO_NONE)
        return size;
    size_t headers = header.csum_start + TCP_HEADER;
    return size + (size - headers - 1) / header.gso_size * headers;
}

/* When the frame has passed the bottleneck, or -1 if it is dropped. */
static int64_t pass(struct way *way, struct setting *setting, size_t size)
{
    double now = (double)now_us(), start = way->busy_until > now ? way->busy_until : now;
    if (setting->kbit && start - now > (double)setting->buffer)
        return -1;
    way->busy_until = setting->kbit ? start + (double)size * 8000 / (double)setting->kbit : now;
    return nrand48(setting->random) % 1000000 < setting->loss ? -1 : (int64_t)way->busy_until;
}

static void take(struct way *way, struct setting *setting)
{
    static uint8_t bytes[FRAME_MAX];
    ssize_t size;
    for (int i = 0; i < BATCH && (size = read(way->from, bytes, sizeof bytes)) > 0; i++) {
        int64_t passed = pass(way, setting, size_on_wire(bytes, size));
        struct frame *frame =
            passed >= 0 && way->queued < QUEUED_MAX ? malloc(sizeof *frame + size) : NULL;
        if (!frame)
            continue;
        frame->due = passed + setting->delay - setting->jitter +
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

static bool read_setting(struct setting *setting, int a, int b)
{
    char line[128], *rest;
    if (!fgets(line, sizeof line, stdin))
        return false;
    setting->delay = llabs(strtoll(line, &rest, 10));
    setting->jitter = llabs(strtoll(rest, &rest, 10));
    setting->kbit = llabs(strtoll(rest, &rest, 10));
    setting->buffer = strtoll(rest, &rest, 10);
    setting->loss = strtoll(rest, NULL, 10);
    set_offload(a, setting);
    set_offload(b, setting);
    return write(STDOUT_FILENO, "\n", 1) == 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int a = open_tap(argv[1]), b = open_tap(argv[2]);
    struct way ways[] = {{a, b, STAILQ_HEAD_INITIALIZER(ways[0].frames), 0, 0},
                         {b, a, STAILQ_HEAD_INITIALIZER(ways[1].frames), 0, 0}};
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
    } while (!fds[2].revents || read_setting(&setting, a, b));
    _exit(0);
}
