/* Checks of links, sockets and the mesh's calls. Nothing is sent but to this machine's loopback. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/os/forwarding.h"
#include "lib/os/hardware_ports.h"
#include "lib/os/loopback.h"
#include "lib/os/routes.h"
#include "lib/os/socket.h"
#include "lib/os/system.h"
#include "lib/os/tcp_port.h"
#include "lib/os/thunderbolt.h"
#include "lib/os/tun.h"
#include "lib/os/udp.h"
#include "selftest/check.h"

#define RESEND_MS 20
#define TUN_NAME "fwtest0"
#define VIRTIO_HEADER 10

static const struct address loopback = {AF_INET, {127, 0, 0, 1}};

static const struct device *find_device(enum device_type type, struct arena *arena,
                                        struct error *error)
{
    struct devices devices;
    NEED(links_scan(&devices, arena, error));
    for (size_t i = 0; i < devices.count; i++) {
        if (devices.items[i].type == type)
            return &devices.items[i];
    }
    return NULL;
}

static unsigned loopback_index(struct arena *arena, struct error *error)
{
    const struct device *device = find_device(DEVICE_LOOPBACK, arena, error);
    NEED(device && device->up && device->address_count);
    return device->index;
}

/* Returns the port that it got. */
static uint16_t bind_loopback(int fd)
{
    struct sockaddr_storage storage;
    struct address bound;
    uint16_t port = 0;
    socklen_t size = address_to_socket(&loopback, 0, 0, &storage);
    NEED(fd >= 0 && bind(fd, (struct sockaddr *)&storage, size) == 0);
    NEED(getsockname(fd, (struct sockaddr *)&storage, &size) == 0);
    NEED(address_from_socket((struct sockaddr *)&storage, &bound, &port));
    return port;
}

static uint16_t free_udp_port(void)
{
    int fd = socket_open(AF_INET, SOCK_DGRAM);
    uint16_t port = bind_loopback(fd);
    close(fd);
    return port;
}

static void check_links(struct arena *arena, struct error *error)
{
    static const char *const types[] = {[DEVICE_THUNDERBOLT] = "Thunderbolt",
                                        [DEVICE_WIRELESS] = "wireless",
                                        [DEVICE_NIC] = "wired",
                                        [DEVICE_GROUP] = "bridge or bond",
                                        [DEVICE_TUN] = "tunnel"};
    struct thunderbolt_peer peers[THUNDERBOLT_PEERS_MAX];
    struct devices devices;
    loopback_index(arena, error);
    NEED(links_scan(&devices, arena, error));
    for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
        size_t count = 0, up = 0;
        for (size_t i = 0; i < devices.count; i++) {
            count += devices.items[i].type == type;
            up += devices.items[i].type == type && devices.items[i].up;
        }
        if (count && types[type])
            check_note(CHECK_OK, "%zu %s (%zu up)", count, types[type], up);
    }
    int watch = links_watch_open(error);
    NEED(watch >= 0);
    links_watch_clear(watch);
    size_t count = thunderbolt_peers(peers, arena);
    if (count)
        check_note(CHECK_OK, "%zu computers on Thunderbolt", count);
    if (system_is_macos()) {
        struct buffer text = {0};
        NEED(hardware_ports_run(HARDWARE_PORTS_PROGRAM, 3 * CHECK_WAIT_MS, &text, error));
        check_note(CHECK_OK, "%zu hardware ports",
                   hardware_ports_parse(text.data, text.size, arena).count);
    }
}

static void check_unix_sockets(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char deep[151] = "", path[PATH_MAX];
    int ends[2], fd = socket_open(AF_UNIX, SOCK_STREAM);
    NEED(fd >= 0 && socket_pair(ends));
    EXPECT((fcntl(fd, F_GETFL) & O_NONBLOCK) && (fcntl(fd, F_GETFD) & FD_CLOEXEC));
    EXPECT(socket_send(ends[0], "s", 1, false) == 1 && check_readable(ends[1], CHECK_WAIT_MS));
    close(ends[1]);
    signal(SIGPIPE, SIG_DFL);
    EXPECT(socket_send(ends[0], "s", 1, false) < 0);
    memset(deep, 'd', sizeof deep - 1);
    NEED(mkdir(deep, 0700) == 0 && realpath(deep, path));
    NEED(socket_short_path(address.sun_path, open(deep, O_RDONLY), path, "socket"));
    EXPECT(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    EXPECT(chdir(deep) == 0 && access("socket", F_OK) == 0);
    unlink(dirname(address.sun_path)); /* where it is a link that was made for this */
}

static void check_tcp(struct arena *arena, struct error *error)
{
    unsigned index = loopback_index(arena, error);
    char bytes[8] = "";
    int listener = socket_open(AF_INET, SOCK_STREAM), file = open("file", O_RDWR | O_CREAT, 0600);
    NEED(write(file, "--file", 6) == 6);
    EXPECT(socket_set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1));
    EXPECT(socket_bind_interface(listener, index));
    socket_start_unpaced(listener);
    uint16_t port = bind_loopback(listener);
    NEED(listen(listener, 1) == 0);
    struct address source;
    EXPECT(socket_route_source(&loopback, &source) && address_equal(&source, &loopback));
    int out = socket_connect(&loopback, port, index);
    NEED(out >= 0 && check_readable(listener, CHECK_WAIT_MS));
    int in = socket_accept(listener, NULL);
    NEED(in >= 0 && poll(&(struct pollfd){.fd = out, .events = POLLOUT}, 1, CHECK_WAIT_MS) == 1);
    EXPECT(!loopback_is_anothers(in));
    socket_tune_stream(out);
    socket_pace_if_far(out);
    socket_limit_unsent(out, SOCKET_UNSENT_MAX / 2);
    socket_limit_rate(out, 1 << 20, 1000);
    socket_wake_at(in, 1);
    EXPECT(socket_poll_for(in, 1 << 16, &(struct pollfd){.fd = in, .events = POLLIN}, 1, 1) == 0);
    uint64_t sent = socket_progress(out), received = socket_progress(in);
    socket_cork(out, true);
    EXPECT(socket_send(out, "my ", 3, true) == 3);
    EXPECT(socket_send_file(out, file, 2, 4) == 4);
    socket_cork(out, false);
    size_t size = 0;
    for (ssize_t got = 1; size < 7 && got > 0 && check_readable(in, CHECK_WAIT_MS); size += got)
        NEED((got = read(in, bytes + size, 7 - size)) > 0);
    EXPECT(strcmp(bytes, "my file") == 0);
    EXPECT(socket_send(in, "!", 1, false) == 1 && check_readable(out, CHECK_WAIT_MS));
    EXPECT(socket_progress(out) >= sent + 8 && socket_progress(in) >= received + 7);
    EXPECT(socket_flow(out).delivered >= 7 && !socket_flow(out).backlog);
    if (!socket_listeners_filter())
        check_note(CHECK_OK, "a listener for each address");
    HOPE(socket_proves_arrival(index, &loopback), "a stream's wire is not proved, so it gets TLS");
}

static void check_multicast(struct arena *arena, struct error *error)
{
    static const struct address group = {AF_INET, {239, 255, 52, 99}};
    unsigned index = loopback_index(arena, error);
    uint16_t port = free_udp_port();
    struct sockaddr_storage to;
    struct address sender;
    char byte;
    int fd = socket_open_multicast(&group, port, index, &loopback);
    socklen_t size = address_to_socket(&group, port, 0, &to);
    NEED(fd >= 0);
    NEED(sendto(fd, "m", 1, 0, (struct sockaddr *)&to, size) == 1);
    EXPECT(check_readable(fd, CHECK_WAIT_MS) &&
           socket_receive_multicast(fd, &group, index, &byte, 1, &sender) == 1);
}

static void check_udp(struct arena *arena, struct error *error)
{
    struct udp_port port;
    struct udp_path path = {.remote = loopback, .port = free_udp_port()};
    struct udp_batch batch = {(const uint8_t *)"one two ", 8, 4};
    struct udp_received received;
    uint8_t *slot = arena_alloc(arena, UDP_SLOT_SIZE);
    NEED(udp_open(&port, path.port, 1, error));
    int sender = udp_open_sender(&port), reader = port.sockets[port.socket_count - 1];
    check_note(CHECK_OK, "%s offload", port.has_gso ? "with" : "without");
    sender = sender < 0 ? port.sockets[0] : sender;
    udp_limit_unsent(sender, 1 << 16);
    udp_forbid_fragments(sender, true);
    EXPECT(udp_interface_for(&loopback, 0) >= 0);
    NEED(udp_send(&port, sender, &path, &batch, 1) == 1);
    for (size_t size = 0; size < batch.size; size += received.batch.size) {
        NEED(check_readable(reader, CHECK_WAIT_MS) && udp_receive(reader, slot, &received, 1) == 1);
        EXPECT(memcmp(received.batch.bytes, batch.bytes + size, batch.step) == 0);
        EXPECT(address_equal(&received.path.remote, &loopback) && received.path.port == path.port);
    }
    EXPECT(udp_unsent(sender) < 1 << 16 && udp_overruns(&port) == 0);
    udp_close(&port);
}

static void check_tcp_tunnel(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct udp_path to = {.remote = loopback, .port = free_udp_port()}, from;
    uint16_t number = 0;
    int listener = tcp_port_listen(to.port);
    NEED(listener >= 0 && tcp_port_reserve(&number) >= 0);
    tcp_port_ignore_interface(listener, INT_MAX);
    NEED(tcp_port_dial(number, &to) >= 0 && check_readable(listener, CHECK_WAIT_MS));
    NEED(tcp_port_accept(listener, &from) >= 0);
    EXPECT(address_equal(&from.remote, &loopback) && from.port == number);
}

/* A datagram for the overlay must come out of the TUN; turned round, it must reach its sender. */
static void echo_through(const struct tun *tun, const struct address *far, struct arena *arena)
{
    enum {
        SOURCE = 8,
        DESTINATION = 24,
        PORTS = 40,
        SIZE = 49
    };
    uint8_t *bytes = arena_alloc(arena, UDP_SLOT_SIZE), *packet = bytes + VIRTIO_HEADER, old[SIZE];
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(far, 9, 0, &to);
    int fd = socket_open(AF_INET6, SOCK_DGRAM);
    NEED(sendto(fd, "t", 1, 0, (struct sockaddr *)&to, size) == 1);
    do {
        NEED(check_readable(tun->queues[0], CHECK_WAIT_MS));
    } while (tun_read(tun->queues[0], bytes, UDP_SLOT_SIZE) != VIRTIO_HEADER + SIZE);
    memcpy(old, packet, SIZE);
    memcpy(packet + SOURCE, old + DESTINATION, 16);
    memcpy(packet + DESTINATION, old + SOURCE, 16);
    memcpy(packet + PORTS, old + PORTS + 2, 2);
    memcpy(packet + PORTS + 2, old + PORTS, 2);
    struct iovec pieces[] = {{bytes, VIRTIO_HEADER}, {packet, SIZE}};
    /* Linux finishes adding an IPv6 address in the background, and drops its packets until then. */
    bool answered = false;
    for (int waited = 0; !answered && waited < CHECK_WAIT_MS; waited += RESEND_MS) {
        NEED(tun_write(tun, pieces, 2));
        answered = check_readable(fd, RESEND_MS);
    }
    EXPECT(answered);
}

static void change_network(struct arena *arena, struct error *error)
{
    struct tun tun;
    struct routes_desired desired = {.interface = TUN_NAME, .port = 9, .mtu = 1280};
    struct forwarding_desired forward = {.interface = TUN_NAME, .ipv6 = true};
    struct address far;
    if (!tun_open(&tun, TUN_NAME, 1, error)) {
        check_note(CHECK_PARTLY, "no tunnel could be made: %s", error_cause_name(error->cause));
        return;
    }
    tun_limit_gso_segments(&tun, 8);
    NEED(address_parse("fd00::1", &desired.ipv6) && address_parse("fd00::2", &far) &&
         address_parse_subnet("fd00::/16", &desired.overlay));
    struct routes *routes = routes_open(error);
    const struct device *device = find_device(DEVICE_TUN, arena, error);
    NEED(routes && device && routes_lock(routes, error));
    NEED(routes_apply(routes, &desired, device, &(struct devices){0}, error));
    EXPECT(check_readable(routes_watch(routes), CHECK_WAIT_MS));
    EXPECT(!routes_is_connected(routes, &desired.overlay) && !*routes_problem(routes));
    echo_through(&tun, &far, arena);
    struct forwarding *forwarding = forwarding_open("record");
    HOPE(forwarding_apply(forwarding, &forward, error), "forwarding cannot be turned on");
    forwarding_close(forwarding);
    EXPECT(routes_clear(routes, error));
    tun_close(&tun);
}

static void check_mesh(struct arena *arena, struct error *error)
{
    struct buffer installed = {0};
    struct routes *routes = routes_open(error);
    NEED(routes);
    routes_list_installed(routes, &installed);
    routes_close(routes);
    int probed = tun_probe();
    EXPECT(*tun_advice(probed));
    if (probed)
        check_note(CHECK_PARTLY, "the tunnel driver cannot be reached: %s", strerror(probed));
    if (!probed && system_isolate_network())
        change_network(arena, error);
    else
        check_note(CHECK_PARTLY, "not tried, as they would change this machine's network: making "
                                 "a tunnel, its routes and forwarding");
}

const struct check network_checks[] = {
    {"links", check_links}, {"Unix sockets", check_unix_sockets},
    {"TCP", check_tcp},     {"multicast", check_multicast},
    {"UDP", check_udp},     {"TCP for the mesh", check_tcp_tunnel},
    {"mesh", check_mesh},   {0}};
