#include "services/discovery/announce.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "services/discovery/beacon.h"
#include "services/discovery/endpoints.h"

/* The first pause lets the gateway listen on a new address. The repeats cover a lost datagram and
 * the other end of a new cable, which may be ready later. Peers that hear no multicast are asked
 * directly. */
static const struct {
    int64_t after_ms;
    bool hello;
} steps[] = {{20, false}, {200, true}, {800, false}, {2000, true}, {ANNOUNCE_IDLE_MS, true}};

struct beacon_socket {
    LIST_ENTRY(beacon_socket) link;
    struct announcer *announcer;
    int fd; /* -1 if it could not be opened */
    unsigned index;
    struct subnet source;
    struct address group;
    bool wanted;
    struct ratelimit answers;
};

struct announcer {
    struct discovery *discovery;
    struct announce_handlers handlers;
    LIST_HEAD(, beacon_socket) sockets;
    uint64_t stamp;
    size_t step;
    struct ratelimit questions;
};

static bool shares_subnet(const struct beacon_socket *sock)
{
    for (const struct beacon_socket *other = LIST_FIRST(&sock->announcer->sockets); other;
         other = LIST_NEXT(other, link)) {
        if (other->index != sock->index && address_in_subnet(&other->source.address, &sock->source))
            return true;
    }
    return false;
}

/* With two links in one IPv4 subnet, both answer ARP for either address, and a peer may keep the
 * wrong answer. Any ARP request from the right link corrects it. Without privilege, the way to send
 * one is a datagram for an address that nobody has: the subnet's lowest. */
static void correct_arp(const struct beacon_socket *sock)
{
    struct address lowest = sock->source.address;
    for (unsigned bit = sock->source.prefix; bit < 32; bit++)
        lowest.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&lowest, BEACON_PORT, 0, &to);
    sendto(sock->fd, "", 0, 0, (struct sockaddr *)&to, size);
}

static void send_beacon(const struct beacon_socket *sock, bool asks, const char *wanted)
{
    const struct msg_peer *card = &sock->announcer->discovery->card;
    struct buffer bytes = {0};
    beacon_encode(&(struct msg_beacon){BEACON_VERSION, card->tls_sha256, card->port,
                                       sock->announcer->stamp, asks, wanted},
                  &bytes);
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&sock->group, BEACON_PORT, sock->index, &to);
    if (sock->fd >= 0 &&
        sendto(sock->fd, bytes.data, bytes.size, 0, (struct sockaddr *)&to, size) < 0)
        log_debug("cannot send a beacon from %s: %s", address_format(&sock->source.address).text,
                  strerror(errno));
    buffer_free(&bytes);
    if (sock->fd >= 0 && sock->group.family == AF_INET && shares_subnet(sock))
        correct_arp(sock);
}

static void ask_everywhere(const struct announcer *self, const char *wanted)
{
    for (struct beacon_socket *each = LIST_FIRST(&self->sockets); each;
         each = LIST_NEXT(each, link))
        send_beacon(each, true, wanted);
}

void announce_ask(struct announcer *self, const char *tls_sha256)
{
    if (!ratelimit_take(&self->questions, ANNOUNCE_RATE, clock_ms()))
        ask_everywhere(self, tls_sha256);
}

/* A node that has no peers tells the link nothing. */
static void on_step(void *context)
{
    struct announcer *self = context;
    if (!TAILQ_EMPTY(&self->discovery->peer_table))
        ask_everywhere(self, "");
    if (steps[self->step].hello)
        self->handlers.hellos_due(self->discovery);
    self->step += self->step + 1 < COUNT_OF(steps);
    loop_after(self->discovery->daemon->loop, steps[self->step].after_ms, on_step, self);
}

static void hear(struct beacon_socket *sock, const struct msg_beacon *beacon,
                 const struct address *sender)
{
    struct discovery *discovery = sock->announcer->discovery;
    struct peer_address from = {sock->index, *sender, (uint16_t)beacon->port};
    if (!sock->announcer->handlers.heard(discovery, beacon, &from))
        return;
    bool wanted = !*beacon->wanted || strcmp(beacon->wanted, discovery->card.tls_sha256) == 0;
    if (beacon->asks && wanted && !ratelimit_take(&sock->answers, ANNOUNCE_RATE, clock_ms()))
        send_beacon(sock, false, "");
}

static void on_datagram(void *context)
{
    struct beacon_socket *sock = context;
    uint8_t bytes[BEACON_BYTES_MAX + 1];
    struct address sender;
    size_t size =
        socket_receive_multicast(sock->fd, &sock->group, sock->index, bytes, sizeof bytes, &sender);
    struct arena arena = {0};
    struct msg_beacon beacon;
    if (size && beacon_decode((struct blob){bytes, size}, &beacon, &arena))
        hear(sock, &beacon, &sender);
    arena_free(&arena);
}

static bool find_source(const struct msg_link *link, int family, struct subnet *out)
{
    for (size_t i = 0; i < link->addresses.count; i++) {
        const struct address *address = &out->address;
        if (address_parse_subnet(link->addresses.items[i], out) && address->family == family &&
            (family == AF_INET ? address_is_private(address) : address_is_link_local(address)))
            return true;
    }
    return false;
}

/* True if the link has a socket for that IP version. */
static bool want_beacon_socket(struct announcer *self, const struct msg_link *link, int family)
{
    struct subnet source;
    if (!link->up || !wire_is_physical(wire_parse(link->kind)) ||
        !find_source(link, family, &source))
        return false;
    for (struct beacon_socket *each = LIST_FIRST(&self->sockets); each;
         each = LIST_NEXT(each, link)) {
        if (each->index == link->index && address_equal(&each->source.address, &source.address))
            return each->wanted = true;
    }
    struct beacon_socket *sock = memory_zeroed(sizeof *sock);
    *sock = (struct beacon_socket){
        .announcer = self, .index = (unsigned)link->index, .source = source, .wanted = true};
    address_parse(family == AF_INET ? BEACON_GROUP_IPV4 : BEACON_GROUP_IPV6, &sock->group);
    sock->fd = socket_open_multicast(&sock->group, BEACON_PORT, sock->index, &source.address);
    if (sock->fd >= 0)
        loop_watch(self->discovery->daemon->loop, sock->fd, on_datagram, sock);
    else
        log_warn("no beacons on %s: cannot use UDP port %d: %s", link->interface, BEACON_PORT,
                 strerror(errno));
    LIST_INSERT_HEAD(&self->sockets, sock, link);
    return true;
}

/* Closes the sockets that were not wanted since the last sweep. */
static void sweep(struct announcer *self)
{
    for (struct beacon_socket *each = LIST_FIRST(&self->sockets), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->wanted) {
            each->wanted = false;
            continue;
        }
        if (each->fd >= 0) {
            loop_unwatch(self->discovery->daemon->loop, each->fd);
            close(each->fd);
        }
        LIST_REMOVE(each, link);
        free(each);
    }
}

void announce_follow_links(struct announcer *self)
{
    const struct msg_view *view = &self->discovery->view;
    size_t count = 0;
    for (size_t i = 0; i < view->links.count && count + 2 <= ANNOUNCE_SOCKETS_MAX; i++) {
        count += want_beacon_socket(self, &view->links.items[i], AF_INET6);
        count += want_beacon_socket(self, &view->links.items[i], AF_INET);
    }
    sweep(self);
    uint64_t stamp = endpoints_stamp(&self->discovery->card);
    if (stamp == self->stamp)
        return;
    self->stamp = stamp;
    self->step = 0;
    loop_after(self->discovery->daemon->loop, steps[0].after_ms, on_step, self);
}

struct announcer *announce_open(struct discovery *discovery, struct announce_handlers handlers)
{
    struct announcer *self = memory_zeroed(sizeof *self);
    self->discovery = discovery;
    self->handlers = handlers;
    return self;
}

void announce_close(struct announcer *self)
{
    loop_cancel(self->discovery->daemon->loop, on_step, self);
    sweep(self);
    free(self);
}
