/* fourwire-mesh-helper is root for one user's mesh, and does only what lib/os/mesh_helper.h lists.
 * It reads no file of that user's, and links no library but the system's. */
#include <errno.h>
#include <fcntl.h>
#include <net/if_utun.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/event.h>
#include <sys/kern_control.h>
#include <sys/stat.h>
#include <sys/sysctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/os/darwin/route_dump.h"
#include "lib/os/darwin/utun_abi.h"
#include "lib/os/mesh_helper.h"
#include "lib/os/message_socket.h"

#define LOCK_FILE "/var/run/fourwire-mesh.lock"
#define CLIENTS_MAX 8
#define PENDING_PACKETS 256 /* the default is one */

struct helper {
    uid_t user;
    int route_socket, ipv4_socket, ipv6_socket;
    int holder; /* the connection that has the lock, or -1 */
    /* Our copy of the utun, or -1. While we have it, no other can take its name. */
    int tun;
    char name[IFNAMSIZ];
    struct address ipv4;
    bool raised[2]; /* whether we turned on forwarding for IPv4, and for IPv6 */
};

static int outcome(bool ok)
{
    return ok ? 0 : errno;
}

static void close_tun(struct helper *self)
{
    if (self->tun >= 0)
        close(self->tun);
    self->tun = -1;
    self->ipv4 = (struct address){0};
}

static bool connect_tun(struct helper *self, uint32_t unit)
{
    struct ctl_info info = {.ctl_name = UTUN_CONTROL_NAME};
    self->tun = socket(PF_SYSTEM, SOCK_DGRAM, UTUN_PROTOCOL);
    if (self->tun < 0 || ioctl(self->tun, CTLIOCGINFO, &info) != 0)
        return false;
    struct sockaddr_ctl to = {sizeof to, AF_SYSTEM, UTUN_ADDRESS_TYPE, info.ctl_id,
                              .sc_unit = unit};
    return connect(self->tun, (struct sockaddr *)&to, sizeof to) == 0 &&
           setsockopt(self->tun, UTUN_PROTOCOL, UTUN_OPT_MAX_PENDING_PACKETS,
                      &(uint32_t){PENDING_PACKETS}, sizeof(uint32_t)) == 0 &&
           getsockopt(self->tun, UTUN_PROTOCOL, UTUN_OPT_IFNAME, self->name,
                      &(socklen_t){sizeof self->name}) == 0;
}

static int open_tun(struct helper *self, uint32_t unit)
{
    close_tun(self);
    int failure = outcome(connect_tun(self, unit));
    if (failure)
        close_tun(self);
    return failure;
}

static void put_ipv4(struct sockaddr *out, const void *bytes)
{
    struct sockaddr_in address = {.sin_len = sizeof address, .sin_family = AF_INET};
    memcpy(&address.sin_addr, bytes, sizeof address.sin_addr);
    memcpy(out, &address, sizeof address);
}

/* A point-to-point interface needs an address for its far end, and gets its own. */
static bool set_ipv4(struct helper *self, const struct address *address)
{
    struct ifreq old = {0};
    struct ifaliasreq new = {0};
    memcpy(old.ifr_name, self->name, IFNAMSIZ);
    memcpy(new.ifra_name, self->name, IFNAMSIZ);
    put_ipv4(&old.ifr_addr, self->ipv4.bytes);
    put_ipv4(&new.ifra_addr, address->bytes);
    put_ipv4(&new.ifra_broadaddr, address->bytes);
    put_ipv4(&new.ifra_mask, "\xff\xff\xff\xff");
    if (self->ipv4.family)
        ioctl(self->ipv4_socket, SIOCDIFADDR, &old);
    self->ipv4 = *address;
    return !address->family || ioctl(self->ipv4_socket, SIOCAIFADDR, &new) == 0;
}

static bool set_addresses(struct helper *self, const struct mesh_helper_request *request)
{
    const struct sockaddr_in6 blank = {.sin6_len = sizeof blank, .sin6_family = AF_INET6};
    struct ifreq link = {.ifr_mtu = (int)request->mtu};
    struct utun_ipv6_request ipv6 = {.address = blank,
                                     .mask = blank,
                                     .flags = UTUN_NO_DAD,
                                     .valid_for = UINT32_MAX,
                                     .preferred_for = UINT32_MAX};
    memcpy(link.ifr_name, self->name, IFNAMSIZ);
    memcpy(ipv6.name, self->name, IFNAMSIZ);
    memcpy(&ipv6.address.sin6_addr, request->ipv6.bytes, sizeof(struct in6_addr));
    memset(&ipv6.mask.sin6_addr, 0xff, sizeof(struct in6_addr));
    if (ioctl(self->ipv4_socket, SIOCSIFMTU, &link) != 0 ||
        ioctl(self->ipv4_socket, SIOCGIFFLAGS, &link) != 0)
        return false;
    link.ifr_flags |= IFF_UP;
    return ioctl(self->ipv4_socket, SIOCSIFFLAGS, &link) == 0 &&
           ioctl(self->ipv6_socket, UTUN_ADD_IPV6, &ipv6) == 0 && set_ipv4(self, &request->ipv4);
}

static int change_routes(const struct helper *self, const struct mesh_helper_request *request)
{
    unsigned tun = self->tun >= 0 ? if_nametoindex(self->name) : 0;
    struct buffer message = {0};
    int failure = 0;
    for (size_t i = 0; i < request->change_count; i++) {
        const struct bsd_route_change *change = &request->changes[i];
        message.size = 0;
        bsd_route_encode(change, tun, &message);
        if (change->add && !change->reject && !tun)
            failure = ENXIO;
        else if (write(self->route_socket, message.data, message.size) < 0 &&
                 errno != (change->add ? EEXIST : ESRCH))
            failure = errno;
    }
    buffer_free(&message);
    return failure;
}

/* Turns off only what it turned on. */
static bool set_forwarding(struct helper *self, bool ipv6, bool on)
{
    const char *name = ipv6 ? "net.inet6.ip6.forwarding" : "net.inet.ip.forwarding";
    int now = 0, wanted = on;
    if (sysctlbyname(name, &now, &(size_t){sizeof now}, NULL, 0) != 0)
        return false;
    if (on ? now : !self->raised[ipv6])
        return true;
    self->raised[ipv6] = on;
    return sysctlbyname(name, NULL, NULL, &wanted, sizeof wanted) == 0;
}

static int perform(struct helper *self, int client, const struct mesh_helper_request *request)
{
    if (self->holder >= 0 && self->holder != client)
        return EALREADY;
    self->holder = client;
    switch (request->action) {
    case MESH_HELPER_OPEN_TUN:
        return open_tun(self, request->unit);
    case MESH_HELPER_CLOSE_TUN:
        close_tun(self);
        return 0;
    case MESH_HELPER_ADDRESSES:
        return self->tun < 0 ? ENXIO : outcome(set_addresses(self, request));
    case MESH_HELPER_ROUTES:
        return change_routes(self, request);
    case MESH_HELPER_FORWARDING:
        return outcome(set_forwarding(self, false, request->forward_ipv4) &&
                       set_forwarding(self, true, request->forward_ipv6));
    default:
        return 0;
    }
}

/* False if the connection is over. */
static bool serve(struct helper *self, int client)
{
    struct mesh_helper_request request = {0};
    struct buffer table = {0};
    ssize_t size = message_socket_receive(client, &request, sizeof request, NULL);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    int failure = outcome(!request.change_count || route_dump(&table));
    if (!failure)
        failure = size == sizeof request ? mesh_helper_check(&request, &table) : EPROTONOSUPPORT;
    if (!failure)
        failure = perform(self, client, &request);
    buffer_free(&table);
    bool opened = !failure && request.action == MESH_HELPER_OPEN_TUN;
    return message_socket_send(client, &failure, sizeof failure, opened ? self->tun : -1);
}

/* The reject routes stay. */
static void release(struct helper *self)
{
    close_tun(self);
    set_forwarding(self, false, false);
    set_forwarding(self, true, false);
    self->holder = -1;
}

static void admit(const struct helper *self, int listener, struct pollfd *clients)
{
    uid_t user;
    gid_t group;
    size_t place = 0;
    while (place < CLIENTS_MAX && clients[place].fd >= 0)
        place++;
    int fd = accept(listener, NULL, NULL);
    if (fd < 0)
        return;
    if (place < CLIENTS_MAX && getpeereid(fd, &user, &group) == 0 &&
        (user == self->user || user == 0) && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        clients[place].fd = fd;
    else
        close(fd);
}

/* A connection that has ended gives up the lock before another's request is read. */
static void run(struct helper *self, int listener, int signals)
{
    struct pollfd fds[2 + CLIENTS_MAX], *clients = fds + 2;
    for (size_t i = 0; i < 2 + CLIENTS_MAX; i++)
        fds[i] = (struct pollfd){i == 0 ? signals : i == 1 ? listener : -1, .events = POLLIN};
    while ((poll(fds, 2 + CLIENTS_MAX, -1) >= 0 || errno == EINTR) && !fds[0].revents) {
        for (size_t i = 0; i < 2 * CLIENTS_MAX; i++) {
            struct pollfd *client = &clients[i % CLIENTS_MAX];
            bool holds = client->fd == self->holder;
            if (client->fd < 0 || !client->revents || holds != (i < CLIENTS_MAX) ||
                serve(self, client->fd))
                continue;
            if (client->fd == self->holder)
                release(self);
            close(client->fd);
            client->fd = -1;
        }
        if (fds[1].revents)
            admit(self, listener, clients);
    }
}

static int watch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    int queue = kqueue();
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; queue >= 0 && i < sizeof numbers / sizeof *numbers; i++) {
        struct kevent event = {(uintptr_t)numbers[i], EVFILT_SIGNAL, .flags = EV_ADD};
        if (kevent(queue, &event, 1, NULL, 0, NULL) != 0)
            return -1;
        signal(numbers[i], SIG_IGN);
    }
    return queue;
}

static int listen_for(uid_t user)
{
    struct sockaddr_un name = {sizeof name, AF_UNIX, MESH_HELPER_SOCKET};
    int fd = message_socket_open();
    unlink(MESH_HELPER_SOCKET);
    mode_t usual = umask(0177);
    bool ok = fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof name) == 0;
    umask(usual);
    return ok && lchown(MESH_HELPER_SOCKET, user, 0) == 0 && listen(fd, CLIENTS_MAX) == 0 ? fd : -1;
}

static int fail(const char *what)
{
    fprintf(stderr, "fourwire-mesh-helper: %s: %s\n", what, strerror(errno));
    return 1;
}

int main(int argc, char **argv)
{
    const struct passwd *user = argc == 2 ? getpwnam(argv[1]) : NULL;
    if (!user || getuid() != 0) {
        fputs("usage: sudo fourwire-mesh-helper USER\n\nMakes the interface and the routes of that "
              "user's mesh. `fourwire mesh up` starts it at boot.\n",
              stderr);
        return 2;
    }
    umask(022);
    if (open(LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_EXLOCK | O_NONBLOCK, 0600) < 0)
        return fail("cannot lock " LOCK_FILE "; another helper may be running");
    struct helper self = {user->pw_uid,
                          socket(PF_ROUTE, SOCK_RAW, 0),
                          socket(AF_INET, SOCK_DGRAM, 0),
                          socket(AF_INET6, SOCK_DGRAM, 0),
                          .holder = -1,
                          .tun = -1};
    int signals = watch_signals();
    if (self.route_socket < 0 || self.ipv4_socket < 0 || self.ipv6_socket < 0 || signals < 0)
        return fail("cannot open its sockets");
    shutdown(self.route_socket, SHUT_RD); /* each write reports its own failure */
    int listener = listen_for(self.user);
    if (listener < 0)
        return fail("cannot listen on " MESH_HELPER_SOCKET);
    run(&self, listener, signals);
    release(&self);
    unlink(MESH_HELPER_SOCKET);
    return 0;
}
