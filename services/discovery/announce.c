#include "services/discovery/announce.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "services/discovery/beacon.h"
#include "services/discovery/contacts.h"
#include "services/discovery/endpoints.h"

/* The first pause lets the gateway listen on a new address. The repeats cover a lost datagram and
 * the other end of a new cable, which may be ready later. Peers that hear no multicast are asked
 * directly. */
static const struct {
    int64_t after_ms;
    bool greet;
} steps[] = {{20, false}, {200, true}, {800, false}, {2000, true}, {ANNOUNCE_IDLE_MS, true}};

struct station {
    LIST_ENTRY(station) link;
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
    LIST_HEAD(, station) stations;
    uint64_t stamp;
    size_t step;
    struct ratelimit questions;
};

static bool shares_subnet(const struct station *station)
{
    for (const struct station *other = LIST_FIRST(&station->announcer->stations); other;
         other = LIST_NEXT(other, link)) {
        if (other->index != station->index &&
            address_in_subnet(&other->source.address, &station->source))
            return true;
    }
    return false;
}

/* With two links in one IPv4 subnet, both answer ARP for either address, and a peer may keep the
 * wrong answer. Any ARP request from the right link corrects it. Without privilege, the way to send
 * one is a datagram for an address that nobody has: the subnet's lowest. */
static void correct_arp(const struct station *station)
{
    struct address lowest = station->source.address;
    for (unsigned bit = station->source.prefix; bit < 32; bit++)
        lowest.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&lowest, BEACON_PORT, 0, &to);
    sendto(station->fd, "", 0, 0, (struct sockaddr *)&to, size);
}

static void send_beacon(const struct station *station, bool asks, const char *wanted)
{
    const struct msg_peer *card = &station->announcer->discovery->card;
    struct buffer bytes = {0};
    beacon_encode(&(struct msg_beacon){BEACON_VERSION, card->tls_sha256, card->port,
                                       station->announcer->stamp, asks, wanted},
                  &bytes);
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&station->group, BEACON_PORT, station->index, &to);
    if (station->fd >= 0 &&
        sendto(station->fd, bytes.data, bytes.size, 0, (struct sockaddr *)&to, size) < 0)
        log_debug("cannot send a beacon from %s: %s", address_format(&station->source.address).text,
                  strerror(errno));
    buffer_free(&bytes);
    if (station->fd >= 0 && station->group.family == AF_INET && shares_subnet(station))
        correct_arp(station);
}

static void ask_everywhere(const struct announcer *self, const char *wanted)
{
    for (struct station *each = LIST_FIRST(&self->stations); each; each = LIST_NEXT(each, link))
        send_beacon(each, true, wanted);
}

void announce_ask(struct announcer *self, const char *tls_sha256)
{
    if (!ratelimit_take(&self->questions, CONTACTS_RATE, clock_ms()))
        ask_everywhere(self, tls_sha256);
}

/* A node that has no peers tells the link nothing. */
static void on_step(void *context)
{
    struct announcer *self = context;
    if (!TAILQ_EMPTY(&self->discovery->contacts))
        ask_everywhere(self, "");
    if (steps[self->step].greet)
        contacts_greet_all(self->discovery);
    self->step += self->step + 1 < COUNT_OF(steps);
    loop_after(self->discovery->daemon->loop, steps[self->step].after_ms, on_step, self);
}

static void hear(struct station *station, const struct msg_beacon *beacon,
                 const struct address *sender)
{
    struct discovery *discovery = station->announcer->discovery;
    struct contact *contact = contacts_by_key(discovery, beacon->tls_sha256);
    if (!contact)
        return;
    if (beacon->stamp != endpoints_stamp(&contact->peer))
        contacts_hint(contact,
                      &(struct race_place){station->index, *sender, (uint16_t)beacon->port});
    bool wanted = !*beacon->wanted || strcmp(beacon->wanted, discovery->card.tls_sha256) == 0;
    if (beacon->asks && wanted && !ratelimit_take(&station->answers, CONTACTS_RATE, clock_ms()))
        send_beacon(station, false, "");
}

static void on_datagram(void *context)
{
    struct station *station = context;
    uint8_t bytes[BEACON_BYTES_MAX + 1];
    struct sockaddr_storage from = {0};
    ssize_t size = recvfrom(station->fd, bytes, sizeof bytes, 0, (struct sockaddr *)&from,
                            &(socklen_t){sizeof from});
    struct arena arena = {0};
    struct address sender;
    struct msg_beacon beacon;
    if (size > 0 && address_from_socket((struct sockaddr *)&from, &sender, NULL) &&
        beacon_decode((struct blob){bytes, (size_t)size}, &beacon, &arena))
        hear(station, &beacon, &sender);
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

/* True if the link has a station for that IP version. */
static bool want_station(struct announcer *self, const struct msg_link *link, int family)
{
    struct subnet source;
    if (!link->up || !wire_is_physical(wire_parse(link->kind)) ||
        !find_source(link, family, &source))
        return false;
    for (struct station *each = LIST_FIRST(&self->stations); each; each = LIST_NEXT(each, link)) {
        if (each->index == link->index && address_equal(&each->source.address, &source.address))
            return each->wanted = true;
    }
    struct station *station = memory_zeroed(sizeof *station);
    *station = (struct station){
        .announcer = self, .index = (unsigned)link->index, .source = source, .wanted = true};
    address_parse(family == AF_INET ? BEACON_GROUP_IPV4 : BEACON_GROUP_IPV6, &station->group);
    station->fd =
        socket_open_multicast(&station->group, BEACON_PORT, station->index, &source.address);
    if (station->fd >= 0)
        loop_watch(self->discovery->daemon->loop, station->fd, on_datagram, station);
    else
        log_warn("no beacons on %s: cannot use UDP port %d: %s", link->interface, BEACON_PORT,
                 strerror(errno));
    LIST_INSERT_HEAD(&self->stations, station, link);
    return true;
}

/* Closes the stations that were not wanted since the last sweep. */
static void sweep(struct announcer *self)
{
    for (struct station *each = LIST_FIRST(&self->stations), *next; each; each = next) {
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
        count += want_station(self, &view->links.items[i], AF_INET6);
        count += want_station(self, &view->links.items[i], AF_INET);
    }
    sweep(self);
    uint64_t stamp = endpoints_stamp(&self->discovery->card);
    if (stamp == self->stamp)
        return;
    self->stamp = stamp;
    self->step = 0;
    loop_after(self->discovery->daemon->loop, steps[0].after_ms, on_step, self);
}

struct announcer *announce_open(struct discovery *discovery)
{
    struct announcer *self = memory_zeroed(sizeof *self);
    self->discovery = discovery;
    return self;
}

void announce_close(struct announcer *self)
{
    loop_cancel(self->discovery->daemon->loop, on_step, self);
    sweep(self);
    free(self);
}
