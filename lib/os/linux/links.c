/* Netlink and ioctls describe the caller's network namespace; sysfs may describe another. */
#include "lib/os/links.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if_arp.h>
#include <linux/sockios.h>
#include <linux/wireless.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/linux/netlink.h"

#define SCAN_TRIES 8
#define CLEAR_MAX 4096 /* events dropped in one turn of the loop */

struct scan {
    struct netlink netlink;
    struct arena *arena;
    struct devices *devices;
};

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
    int fd = mnl_socket_get_fd(scan->netlink.socket);
    if (hardware == ARPHRD_LOOPBACK)
        return DEVICE_LOOPBACK;
    if (hardware != ARPHRD_ETHER && hardware != ARPHRD_INFINIBAND)
        return DEVICE_OTHER;
    /* Asking for the driver's name wakes a sleeping card, so the bus's name is tried first. */
    if ((!bus || strcmp(netlink_text(bus), "thunderbolt") == 0) &&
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
        {"bridge", DEVICE_GROUP},      {"bond", DEVICE_GROUP},  {"team", DEVICE_GROUP},
        {"vlan", DEVICE_NIC},          {"macvlan", DEVICE_NIC}, {"ipvlan", DEVICE_NIC},
        {"dsa", DEVICE_NIC},           {"ipoib", DEVICE_NIC},   {"veth", DEVICE_VIRTUAL},
        {"netkit", DEVICE_VIRTUAL},    {"tun", DEVICE_TUN},     {"wireguard", DEVICE_WIREGUARD},
        {"openvswitch", DEVICE_SWITCH}};
    bool tap = strcmp(kind, "tun") == 0 && hardware == ARPHRD_ETHER;
    for (size_t i = 0; i < COUNT_OF(types) && !tap; i++) {
        if (strcmp(kind, types[i].kind) == 0)
            return types[i].type;
    }
    return DEVICE_OTHER;
}

static void add_device(void *context, const struct nlmsghdr *message)
{
    struct scan *scan = context;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    struct netlink_attributes link = netlink_parse(message, sizeof *header);
    struct netlink_attributes info = netlink_parse_nested(link.of[IFLA_LINKINFO]);
    if (!link.of[IFLA_IFNAME] || scan->devices->count == LIMIT_LINKS)
        return;
    /* IFF_RUNNING can lag a lost carrier by a second; IFF_LOWER_UP alone comes before packets pass.
     */
    const unsigned up = IFF_UP | IFF_RUNNING | IFF_LOWER_UP;
    struct device *device = &scan->devices->items[scan->devices->count++];
    *device = (struct device){.name = arena_text(scan->arena, netlink_text(link.of[IFLA_IFNAME])),
                              .title = arena_text(scan->arena, netlink_text(link.of[IFLA_IFALIAS])),
                              .index = (unsigned)header->ifi_index,
                              .master = netlink_number(link.of[IFLA_MASTER]),
                              .up = (header->ifi_flags & up) == up};
    device->type =
        info.of[IFLA_INFO_KIND]
            ? type_of_software(netlink_text(info.of[IFLA_INFO_KIND]), header->ifi_type)
            : type_of_hardware(scan, device, header->ifi_type, link.of[IFLA_PARENT_DEV_BUS_NAME]);
}

static void add_address(void *context, const struct nlmsghdr *message)
{
    struct scan *scan = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct netlink_attributes found = netlink_parse(message, sizeof *header);
    /* On a point-to-point link IFA_ADDRESS is the other end's. */
    const struct nlattr *local = found.of[IFA_LOCAL] ? found.of[IFA_LOCAL] : found.of[IFA_ADDRESS];
    struct subnet subnet = {.prefix = header->ifa_prefixlen};
    if (!netlink_address(local, header->ifa_family, &subnet.address) ||
        header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED))
        return;
    for (size_t i = 0; i < scan->devices->count; i++) {
        struct device *device = &scan->devices->items[i];
        if (device->index != header->ifa_index || device->address_count == LIMIT_ADDRESSES)
            continue;
        if (!device->addresses)
            device->addresses = arena_alloc(scan->arena, LIMIT_ADDRESSES * sizeof subnet);
        device->addresses[device->address_count++] = subnet;
    }
}

static bool dump(struct scan *scan)
{
    struct nlmsghdr *request = netlink_begin(&scan->netlink, RTM_GETLINK, NLM_F_DUMP,
                                             &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    if (!netlink_finish(&scan->netlink, add_device, scan))
        return false;
    netlink_begin(&scan->netlink, RTM_GETADDR, NLM_F_DUMP, &(struct ifaddrmsg){0},
                  sizeof(struct ifaddrmsg));
    return netlink_finish(&scan->netlink, add_address, scan);
}

bool links_scan(struct devices *out, struct arena *arena, struct error *error)
{
    struct scan scan = {.arena = arena, .devices = out};
    if (!netlink_open(&scan.netlink))
        return error_system(error, "cannot list the network interfaces");
    struct device *found = memory_resize(NULL, LIMIT_LINKS, sizeof *found);
    bool ok = true;
    /* The last try is kept even if a change interrupted it: that change triggers another scan. */
    for (int tries = 0; ok && (!tries || scan.netlink.disturbed) && tries < SCAN_TRIES; tries++) {
        *out = (struct devices){.items = found};
        scan.netlink.disturbed = false;
        ok = dump(&scan) || error_system(error, "cannot list the network interfaces");
    }
    out->items = arena_alloc(arena, out->count * sizeof *found);
    memcpy(out->items, found, out->count * sizeof *found);
    free(found);
    netlink_close(&scan.netlink);
    return ok;
}

int links_watch_open(struct error *error)
{
    int fd = netlink_watch(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
    if (fd < 0)
        error_system(error, "cannot watch the network interfaces");
    return fd;
}

bool links_watch_clear(int watch)
{
    char byte;
    for (int i = 0; i < CLEAR_MAX; i++) {
        if (recv(watch, &byte, 1, 0) < 0 && errno != ENOBUFS)
            break;
    }
    return true;
}
