/* Netlink and ioctls describe the caller's network namespace; sysfs may describe another. */
#include "lib/os/links.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/wireless.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/text.h"

#define DUMP_BYTES 32768 /* the most that the kernel puts in one datagram of a dump */
#define SCAN_TRIES 8
#define CLEAR_MAX 4096 /* events dropped in one turn of the loop */

struct scan {
    struct mnl_socket *socket;
    struct arena *arena;
    struct devices *devices;
    void *bytes;
    bool disturbed; /* something changed during a dump, which may then have skipped an entry */
};

static const char *text_of(const struct nlattr *attribute)
{
    return mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0 ? mnl_attr_get_str(attribute)
                                                                  : "";
}

static uint32_t number_of(const struct nlattr *attribute)
{
    return mnl_attr_validate(attribute, MNL_TYPE_U32) == 0 ? mnl_attr_get_u32(attribute) : 0;
}

/* A message's attributes, by type. */
struct attributes {
    const struct nlattr *of[IFLA_MAX + 1];
};

static int keep_attribute(const struct nlattr *attribute, void *context)
{
    struct attributes *attributes = context;
    if (mnl_attr_get_type(attribute) < COUNT_OF(attributes->of))
        attributes->of[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

static bool has_driver(int fd, const char *name, const char *driver)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (void *)&info};
    text_copy(request.ifr_name, sizeof request.ifr_name, name);
    return ioctl(fd, SIOCETHTOOL, &request) == 0 && strcmp(info.driver, driver) == 0;
}

/* Wi-Fi 7 drivers refuse the ioctl, so sysfs is asked too, if it shows the same device. */
static bool is_wireless(int fd, const struct device *device, struct arena *arena)
{
    struct iwreq request = {0};
    text_copy(request.ifr_name, sizeof request.ifr_name, device->name);
    if (ioctl(fd, SIOCGIWNAME, &request) == 0)
        return true;
    const char *folder = arena_format(arena, "/sys/class/net/%s", device->name);
    struct buffer index = {0};
    struct error unread;
    bool wireless = access(arena_format(arena, "%s/phy80211", folder), F_OK) == 0 &&
                    file_read(arena_format(arena, "%s/ifindex", folder), 32, &index, &unread) &&
                    strtoul((char *)index.data, NULL, 10) == device->index;
    buffer_free(&index);
    return wireless;
}

static enum device_type type_of_hardware(struct scan *scan, const struct device *device,
                                         unsigned hardware, const struct nlattr *bus)
{
    int fd = mnl_socket_get_fd(scan->socket);
    if (hardware == ARPHRD_LOOPBACK)
        return DEVICE_LOOPBACK;
    if (hardware != ARPHRD_ETHER && hardware != ARPHRD_INFINIBAND)
        return DEVICE_OTHER;
    /* Asking for the driver wakes a sleeping card, so where the kernel names the bus that goes
     * first. */
    if ((!bus || strcmp(text_of(bus), "thunderbolt") == 0) &&
        has_driver(fd, device->name, "thunderbolt-net"))
        return DEVICE_THUNDERBOLT;
    return is_wireless(fd, device, scan->arena) ? DEVICE_WIRELESS : DEVICE_NIC;
}

static enum device_type type_of_software(const char *kind, unsigned hardware)
{
    static const struct {
        const char *kind;
        enum device_type type;
    } types[] = {
        {"bridge", DEVICE_GROUP},   {"bond", DEVICE_GROUP},  {"team", DEVICE_GROUP},
        {"vlan", DEVICE_NIC},       {"macvlan", DEVICE_NIC}, {"ipvlan", DEVICE_NIC},
        {"dsa", DEVICE_NIC},        {"ipoib", DEVICE_NIC},   {"veth", DEVICE_VIRTUAL},
        {"netkit", DEVICE_VIRTUAL}, {"tun", DEVICE_TUN},     {"wireguard", DEVICE_WIREGUARD}};
    bool tap = strcmp(kind, "tun") == 0 && hardware == ARPHRD_ETHER;
    for (size_t i = 0; i < COUNT_OF(types) && !tap; i++) {
        if (strcmp(kind, types[i].kind) == 0)
            return types[i].type;
    }
    return DEVICE_OTHER;
}

static void add_device(struct scan *scan, const struct nlmsghdr *message)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    struct attributes link = {0}, info = {0};
    mnl_attr_parse(message, sizeof *header, keep_attribute, &link);
    if (!link.of[IFLA_IFNAME] || scan->devices->count == LIMIT_LINKS)
        return;
    if (link.of[IFLA_LINKINFO])
        mnl_attr_parse_nested(link.of[IFLA_LINKINFO], keep_attribute, &info);
    /* IFF_RUNNING can lag a lost carrier by a second; IFF_LOWER_UP alone comes before packets pass.
     */
    const unsigned up = IFF_UP | IFF_RUNNING | IFF_LOWER_UP;
    struct device *device = &scan->devices->items[scan->devices->count++];
    *device = (struct device){.name = arena_text(scan->arena, text_of(link.of[IFLA_IFNAME])),
                              .title = link.of[IFLA_IFALIAS]
                                           ? arena_text(scan->arena, text_of(link.of[IFLA_IFALIAS]))
                                           : "",
                              .index = (unsigned)header->ifi_index,
                              .master = link.of[IFLA_MASTER] ? number_of(link.of[IFLA_MASTER]) : 0,
                              .up = (header->ifi_flags & up) == up};
    device->type =
        info.of[IFLA_INFO_KIND]
            ? type_of_software(text_of(info.of[IFLA_INFO_KIND]), header->ifi_type)
            : type_of_hardware(scan, device, header->ifi_type, link.of[IFLA_PARENT_DEV_BUS_NAME]);
}

static void add_address(struct scan *scan, const struct nlmsghdr *message)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct attributes found = {0};
    mnl_attr_parse(message, sizeof *header, keep_attribute, &found);
    /* On a point-to-point link IFA_ADDRESS is the other end's. */
    const struct nlattr *local = found.of[IFA_LOCAL] ? found.of[IFA_LOCAL] : found.of[IFA_ADDRESS];
    size_t size = header->ifa_family == AF_INET ? 4 : 16;
    if ((header->ifa_family != AF_INET && header->ifa_family != AF_INET6) || !local ||
        mnl_attr_get_payload_len(local) != size ||
        header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED))
        return;
    struct subnet subnet = {{.family = header->ifa_family}, header->ifa_prefixlen};
    memcpy(subnet.address.bytes, mnl_attr_get_payload(local), size);
    for (size_t i = 0; i < scan->devices->count; i++) {
        struct device *device = &scan->devices->items[i];
        if (device->index != header->ifa_index || device->address_count == LIMIT_ADDRESSES)
            continue;
        if (!device->addresses)
            device->addresses = arena_alloc(scan->arena, LIMIT_ADDRESSES * sizeof subnet);
        device->addresses[device->address_count++] = subnet;
    }
}

/* Returns whether the dump goes on. */
static bool take_datagram(struct scan *scan, int size, int *failure)
{
    for (const struct nlmsghdr *message = scan->bytes; mnl_nlmsg_ok(message, size);
         message = mnl_nlmsg_next(message, &size)) {
        if (message->nlmsg_flags & NLM_F_DUMP_INTR)
            scan->disturbed = true;
        if (message->nlmsg_type == RTM_NEWLINK)
            add_device(scan, message);
        else if (message->nlmsg_type == RTM_NEWADDR)
            add_address(scan, message);
        else if (message->nlmsg_type == NLMSG_ERROR)
            *failure = -((const struct nlmsgerr *)mnl_nlmsg_get_payload(message))->error;
        if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
            return false;
    }
    return true;
}

static bool dump(struct scan *scan, uint16_t type, size_t header_size)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(scan->bytes);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(request, header_size);
    if (type == RTM_GETLINK)
        mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    if (mnl_socket_sendto(scan->socket, request, request->nlmsg_len) < 0)
        return false;
    int failure = 0;
    for (bool more = true; more;) {
        ssize_t size = mnl_socket_recvfrom(scan->socket, scan->bytes, DUMP_BYTES);
        if (size < 0)
            return false;
        more = take_datagram(scan, (int)size, &failure);
    }
    errno = failure;
    return !failure;
}

bool links_scan(struct devices *out, struct arena *arena, struct error *error)
{
    struct scan scan = {.socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC),
                        .arena = arena,
                        .devices = out,
                        .disturbed = true};
    if (!scan.socket)
        return error_system(error, "cannot list the network interfaces");
    scan.bytes = memory_zeroed(DUMP_BYTES);
    struct device *found = memory_resize(NULL, LIMIT_LINKS, sizeof *found);
    bool ok = true;
    /* A last try that was disturbed too is kept: whatever disturbed it has also raised an event. */
    for (int tries = 0; ok && scan.disturbed && tries < SCAN_TRIES; tries++) {
        *out = (struct devices){.items = found};
        scan.disturbed = false;
        ok = (dump(&scan, RTM_GETLINK, sizeof(struct ifinfomsg)) &&
              dump(&scan, RTM_GETADDR, sizeof(struct ifaddrmsg))) ||
             error_system(error, "cannot list the network interfaces");
    }
    out->items = arena_alloc(arena, out->count * sizeof *found);
    memcpy(out->items, found, out->count * sizeof *found);
    free(found);
    free(scan.bytes);
    mnl_socket_close(scan.socket);
    return ok;
}

int links_watch_open(struct error *error)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups =
                                     RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0)
        return fd;
    error_system(error, "cannot watch the network interfaces");
    if (fd >= 0)
        close(fd);
    return -1;
}

void links_watch_clear(int watch)
{
    char byte;
    for (int i = 0; i < CLEAR_MAX; i++) {
        if (recv(watch, &byte, 1, 0) < 0 && errno != ENOBUFS)
            return;
    }
}
