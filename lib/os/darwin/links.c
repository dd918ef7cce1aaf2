/* Gathers the facts that lib/os/mac_devices.c judges. */
#include "lib/os/links.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_dl.h>
#include <net/if_media.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sockio.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/os/mac_devices.h"
#include "lib/os/socket.h"

#define MEMBERS_MAX 64
#define PORTS_WAIT_MS 500 /* the longest that networksetup holds up a loop */

/* What follows is how ifconfig asks, but is not in every SDK. A request that the kernel no longer
 * understands fails, and that only ever costs a link its plain bytes. */

/* SIOCGIFTYPE, of sys/sockio_private.h. */
struct type_request {
    char name[IFNAMSIZ];
    uint32_t type, family, subfamily, unused;
};
#define GET_TYPE _IOWR('i', 159, struct type_request)
_Static_assert(sizeof(struct type_request) == sizeof(struct ifreq), "it is an ifreq");

/* BRDGGIFS, ifbreq and ifbifconf, of net/if_bridgevar.h. */
#define GET_MEMBERS 6
struct member {
    char name[IFNAMSIZ];
    uint8_t unused[64];
};
struct __attribute__((packed, aligned(4))) members_request {
    uint32_t size;
    struct member *members;
};
_Static_assert(sizeof(struct members_request) == 12, "the kernel packs it");

/* SIOCGIFAFLAG_IN6, in6_ifreq and IN6_IFF_, of netinet6/in6_var.h. */
struct flags_request {
    char name[IFNAMSIZ];
    union {
        struct sockaddr_in6 address;
        int flags;
        uint64_t unused[34];
    };
};
#define GET_ADDRESS_FLAGS _IOWR('i', 73, struct flags_request)
enum {
    ADDRESS_ANYCAST = 0x1,
    ADDRESS_TENTATIVE = 0x2,
    ADDRESS_DUPLICATED = 0x4,
    ADDRESS_CLAT46 = 0x1000,
};

struct scan {
    int socket; /* of IPv6, which one of the requests needs */
    struct arena *arena;
    struct mac_interface *interfaces;
    size_t count;
    uint64_t hardware; /* a digest of the interfaces that may have titles */
};

static unsigned subfamily_of(int socket, const char *name)
{
    struct type_request request = {0};
    text_copy(request.name, sizeof request.name, name);
    return ioctl(socket, GET_TYPE, &request) == 0 ? request.subfamily : MAC_SUBFAMILY_ANY;
}

static bool has_no_carrier(int socket, const char *name)
{
    struct ifmediareq request = {0};
    text_copy(request.ifm_name, sizeof request.ifm_name, name);
    return ioctl(socket, SIOCGIFXMEDIA, &request) == 0 &&
           (request.ifm_status & (IFM_AVALID | IFM_ACTIVE)) == IFM_AVALID;
}

/* The kernel cuts the list short without saying so. */
static void read_members(struct scan *scan, struct mac_interface *bridge)
{
    struct member members[MEMBERS_MAX];
    struct members_request list = {sizeof members, members};
    struct ifdrv request = {.ifd_cmd = GET_MEMBERS, .ifd_len = sizeof list, .ifd_data = &list};
    text_copy(request.ifd_name, sizeof request.ifd_name, bridge->name);
    bridge->members_unknown = ioctl(scan->socket, SIOCGDRVSPEC, &request) < 0 ||
                              list.size >= sizeof members || list.size % sizeof *members;
    bridge->member_count = bridge->members_unknown ? 0 : list.size / sizeof *members;
    bridge->members = arena_alloc(scan->arena, bridge->member_count * sizeof(char *));
    for (size_t i = 0; i < bridge->member_count; i++)
        bridge->members[i] = arena_copy(scan->arena, members[i].name, LIMIT_INTERFACE);
}

static void add_interface(struct scan *scan, const struct ifaddrs *entry)
{
    const struct sockaddr_dl *link = (const void *)entry->ifa_addr;
    const char *name = arena_text(scan->arena, entry->ifa_name);
    struct mac_interface *interface = &scan->interfaces[scan->count++];
    *interface = (struct mac_interface){.name = name,
                                        .index = link->sdl_index,
                                        .type = link->sdl_type,
                                        .subfamily = subfamily_of(scan->socket, name),
                                        .running = (entry->ifa_flags & (IFF_UP | IFF_RUNNING)) ==
                                                   (IFF_UP | IFF_RUNNING),
                                        .no_carrier = has_no_carrier(scan->socket, name)};
    if (interface->type == MAC_TYPE_BRIDGE)
        read_members(scan, interface);
    if (strncmp(name, "en", 2) == 0)
        scan->hardware = XXH3_64bits_withSeed(name, strlen(name), scan->hardware + link->sdl_index);
}

static bool is_unusable(int socket, const struct ifaddrs *entry)
{
    struct flags_request request = {0};
    text_copy(request.name, sizeof request.name, entry->ifa_name);
    memcpy(&request.address, entry->ifa_addr, sizeof request.address);
    return ioctl(socket, GET_ADDRESS_FLAGS, &request) == 0 &&
           request.flags &
               (ADDRESS_ANYCAST | ADDRESS_TENTATIVE | ADDRESS_DUPLICATED | ADDRESS_CLAT46);
}

/* A mask has a length, but may have no family. */
static struct blob mask_of(const struct sockaddr *mask, int family)
{
    size_t start = family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                     : offsetof(struct sockaddr_in6, sin6_addr);
    if (!mask || mask->sa_len <= start)
        return (struct blob){0};
    return (struct blob){(const uint8_t *)mask + start, mask->sa_len - start};
}

/* getifaddrs lists each interface, then its addresses. */
static void add_address(struct scan *scan, const struct ifaddrs *entry)
{
    struct mac_interface *owner = &scan->interfaces[scan->count - 1];
    struct mac_address found = {0};
    if (strcmp(owner->name, entry->ifa_name) != 0 || owner->address_count == LIMIT_ADDRESSES ||
        !address_from_socket(entry->ifa_addr, &found.address, NULL))
        return;
    found.mask = mask_of(entry->ifa_netmask, found.address.family);
    found.unusable = found.address.family == AF_INET6 && is_unusable(scan->socket, entry);
    if (!owner->addresses)
        owner->addresses = arena_alloc(scan->arena, LIMIT_ADDRESSES * sizeof found);
    owner->addresses[owner->address_count++] = found;
}

static struct hardware_ports ports_of(const struct scan *scan)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct hardware_ports_cache cache = {.program = HARDWARE_PORTS_PROGRAM,
                                                .timeout_ms = PORTS_WAIT_MS};
    pthread_mutex_lock(&lock);
    struct hardware_ports ports =
        hardware_ports_get(&cache, scan->hardware, clock_ms(), scan->arena);
    pthread_mutex_unlock(&lock);
    return ports;
}

bool links_scan(struct devices *out, struct arena *arena, struct error *error)
{
    struct ifaddrs *entries;
    struct scan scan = {.socket = socket_open(AF_INET6, SOCK_DGRAM), .arena = arena};
    if (scan.socket < 0 || getifaddrs(&entries) < 0) {
        error_system(error, "cannot list the network interfaces");
        if (scan.socket >= 0)
            close(scan.socket);
        return false;
    }
    scan.interfaces = arena_alloc(arena, LIMIT_LINKS * sizeof *scan.interfaces);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        if (family == AF_LINK && scan.count < LIMIT_LINKS)
            add_interface(&scan, entry);
        else if ((family == AF_INET || family == AF_INET6) && scan.count)
            add_address(&scan, entry);
    }
    close(scan.socket);
    struct hardware_ports ports = ports_of(&scan);
    *out = mac_devices(scan.interfaces, scan.count, &ports, arena);
    freeifaddrs(entries);
    return true;
}
