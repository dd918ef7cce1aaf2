#include "lib/node/links.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/text.h"
#include "lib/config/inifile.h"
#include "proto/overlay.h"

#define NESTING_MAX 4 /* a bond in a bridge is two */

/* How specific a line of [links] is. Within a class a prefix length or a count of literal
 * characters is added. */
enum {
    MATCH_NONE = 0,
    MATCH_GLOB = 1,
    MATCH_SUBNET = 1 << 16,
    MATCH_NAME = 1 << 17,
};

struct classifier {
    const struct config *config;
    const struct devices *devices;
    struct arena *arena;
};

struct verdict {
    enum wire wire;
    const char *why; /* NULL if the rule does not apply */
    bool needs_tls;
    bool only_virtual; /* it may lead no further than this machine */
};

static int count_literals(const char *glob)
{
    int count = 0;
    for (; *glob; glob++) {
        const char *set_end = *glob == '[' && glob[1] ? strchr(glob + 2, ']') : NULL;
        if (set_end)
            glob = set_end;
        else if (!strchr("*?\\", *glob))
            count++;
    }
    return count;
}

static const char *lower_case(char *out, size_t size, const char *text)
{
    text_copy(out, size, text);
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return out;
}

static int match(const char *pattern, const struct device *device)
{
    struct subnet subnet;
    char glob[INIFILE_LINE_MAX + 1], name[LIMIT_INTERFACE + 1];
    if (strcasecmp(pattern, device->name) == 0)
        return MATCH_NAME;
    if (!address_parse_subnet(pattern, &subnet))
        return fnmatch(lower_case(glob, sizeof glob, pattern),
                       lower_case(name, sizeof name, device->name), 0)
                   ? MATCH_NONE
                   : MATCH_GLOB + count_literals(pattern);
    for (size_t i = 0; i < device->address_count; i++) {
        if (address_in_subnet(&device->addresses[i].address, &subnet))
            return MATCH_SUBNET + (int)subnet.prefix;
    }
    return MATCH_NONE;
}

static struct verdict by_config(const struct classifier *classifier, const struct device *device)
{
    const struct config_link *best = NULL;
    int best_match = MATCH_NONE;
    for (size_t i = 0; i < classifier->config->link_count; i++) {
        const struct config_link *line = &classifier->config->links[i];
        int found = match(line->pattern, device);
        if (found > best_match || (best && found == best_match && line->line > best->line)) {
            best = line;
            best_match = found;
        }
    }
    if (!best)
        return (struct verdict){0};
    return (struct verdict){.wire = best->wire,
                            .why = arena_format(classifier->arena, "config line %u: %.200s = %s",
                                                best->line, best->pattern, wire_name(best->wire))};
}

/* "Thunderbolt 1", as a Mac calls each member of its bridge. A veth can stand in for one, since the
 * kernel does not say what that leads to. */
static bool is_titled_as_cable(const struct device *device)
{
    static const char stem[] = "Thunderbolt ";
    return strncmp(device->title, stem, strlen(stem)) == 0 &&
           text_number(device->title + strlen(stem), 0, UINT8_MAX, &(uint64_t){0}) &&
           device->type == DEVICE_VIRTUAL;
}

static struct verdict by_title(const struct classifier *classifier, const struct device *device,
                               bool in_group)
{
    const char *title = device->title;
    enum wire wire;
    if (strcmp(title, DEVICE_CABLE_TITLE) == 0 || (in_group && is_titled_as_cable(device)))
        wire = WIRE_THUNDERBOLT;
    else if (strstr(title, "Wi-Fi") || strstr(title, "WiFi") || strstr(title, "AirPort") ||
             strstr(title, "WLAN") || strstr(title, "Wireless"))
        wire = WIRE_WIFI;
    else if (strstr(title, "Ethernet") || strstr(title, "LAN") ||
             (strstr(title, "Thunderbolt") == title && device->type != DEVICE_THUNDERBOLT))
        wire = WIRE_ETHERNET;
    else
        return (struct verdict){0};
    return (struct verdict){.wire = wire,
                            .why = arena_format(classifier->arena, "its title is \"%s\"", title)};
}

static bool is_tailscale_address(const struct address *address)
{
    return address->family == AF_INET6 && address_is_tailnet(address);
}

static bool is_node_address(const struct address *address)
{
    struct address host = overlay_address(address, OVERLAY_HOST);
    return overlay_contains(address) && address_equal(address, &host);
}

/* On a Mac every tunnel is named utunN, and only its addresses tell whose it is. */
static bool is_utun(const struct device *device)
{
    return device->type == DEVICE_TUN && fnmatch("utun*", device->name, 0) == 0;
}

static bool has_address(const struct device *device, bool (*is_wanted)(const struct address *))
{
    for (size_t i = 0; i < device->address_count; i++) {
        if (is_wanted(&device->addresses[i].address))
            return true;
    }
    return false;
}

static bool is_our_tunnel(const struct classifier *classifier, const struct device *device)
{
    const struct meshconfig *mesh = &classifier->config->mesh;
    if (is_utun(device))
        return mesh->enabled && has_address(device, is_node_address);
    return device->type == DEVICE_TUN &&
           (fnmatch(LINKS_MESH_PATTERN, device->name, 0) == 0 ||
            (mesh->enabled && strcmp(mesh->interface, device->name) == 0));
}

static struct verdict by_tunnel(const struct classifier *classifier, const struct device *device)
{
    if (is_our_tunnel(classifier, device))
        return (struct verdict){.wire = WIRE_MESH, .why = "Fourwire's own tunnel"};
    if (fnmatch("tailscale*", device->name, 0) == 0 ||
        (is_utun(device) && has_address(device, is_tailscale_address)))
        return (struct verdict){.wire = WIRE_TAILNET, .why = "a Tailscale tunnel"};
    if (fnmatch("wt*", device->name, 0) == 0)
        return (struct verdict){.wire = WIRE_TAILNET, .why = "a NetBird tunnel"};
    if (device->type == DEVICE_WIREGUARD)
        return (struct verdict){.wire = WIRE_TAILNET,
                                .why = "a WireGuard tunnel, whose hub may read",
                                .needs_tls = true};
    return (struct verdict){.wire = WIRE_UNKNOWN, .why = "a tunnel of another program"};
}

static struct verdict by_device(const struct classifier *classifier, const struct device *device)
{
    switch (device->type) {
    case DEVICE_THUNDERBOLT:
        return (struct verdict){.wire = WIRE_THUNDERBOLT, .why = "the kernel calls it Thunderbolt"};
    case DEVICE_WIRELESS:
        return (struct verdict){.wire = WIRE_WIFI, .why = "a wireless device"};
    case DEVICE_NIC:
        return (struct verdict){.wire = WIRE_ETHERNET, .why = "a network card"};
    case DEVICE_VIRTUAL:
        return (struct verdict){
            .wire = WIRE_ETHERNET, .why = "a virtual Ethernet cable", .only_virtual = true};
    case DEVICE_TUN:
    case DEVICE_WIREGUARD:
        return by_tunnel(classifier, device);
    case DEVICE_INTERNAL:
        return (struct verdict){.wire = WIRE_IGNORE, .why = "the system keeps it for its own use"};
    default:
        return (struct verdict){.wire = WIRE_UNKNOWN, .why = "no rule knows this device"};
    }
}

static struct verdict decide(const struct classifier *classifier, const struct device *device,
                             int depth);

static const struct device *master_of(const struct classifier *classifier,
                                      const struct device *device)
{
    for (size_t i = 0; device->master && i < classifier->devices->count; i++) {
        const struct device *group = &classifier->devices->items[i];
        if (group->index == device->master &&
            (group->type == DEVICE_GROUP || group->type == DEVICE_SWITCH))
            return group;
    }
    return NULL;
}

/* The kernel does not know which of Open vSwitch's bridges has which card, so each has them all. */
static bool is_member(const struct classifier *classifier, const struct device *device,
                      const struct device *group)
{
    if (group->type != DEVICE_SWITCH)
        return device->master == group->index;
    const struct device *master = master_of(classifier, device);
    return master && master->type == DEVICE_SWITCH;
}

/* Any member that is not Thunderbolt, even a container's, is a third party on the cable. */
// NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX bounds it
static struct verdict by_members(const struct classifier *classifier, const struct device *group,
                                 int depth)
{
    const struct device *shared = NULL, *cable = NULL;
    enum wire best = WIRE_UNKNOWN;
    bool all_cables = group->type != DEVICE_SWITCH;
    for (size_t i = 0; i < classifier->devices->count && depth < NESTING_MAX; i++) {
        const struct device *member = &classifier->devices->items[i];
        if (!is_member(classifier, member, group))
            continue;
        if (group->type == DEVICE_SWITCH && member->master == group->index)
            return (struct verdict){.wire = WIRE_IGNORE, .why = "Open vSwitch's datapath"};
        struct verdict verdict = decide(classifier, member, depth + 1);
        if (verdict.wire == WIRE_THUNDERBOLT) {
            cable = member;
            continue;
        }
        all_cables = false;
        if (wire_is_physical(verdict.wire) && !verdict.only_virtual && verdict.wire < best) {
            best = verdict.wire;
            shared = member;
        }
    }
    if (shared)
        return (struct verdict){
            .wire = best,
            .why = arena_format(classifier->arena, "like its member %s", shared->name)};
    if (cable && all_cables)
        return (struct verdict){.wire = WIRE_THUNDERBOLT, .why = "every member is Thunderbolt"};
    if (cable)
        return (struct verdict){.wire = WIRE_ETHERNET,
                                .why = arena_format(classifier->arena,
                                                    "it shares the cable %s with other members",
                                                    cable->name)};
    return (struct verdict){.wire = WIRE_IGNORE, .why = "it has no physical member in use"};
}

// NOLINTNEXTLINE(misc-no-recursion): as by_members
static struct verdict decide(const struct classifier *classifier, const struct device *device,
                             int depth)
{
    struct verdict verdict = by_config(classifier, device);
    if (verdict.why)
        return verdict;
    if (device->type == DEVICE_LOOPBACK)
        return (struct verdict){.wire = WIRE_UNKNOWN, .why = "loopback, unless [links] names it"};
    if (device->type == DEVICE_GROUP)
        return by_members(classifier, device, depth);
    if (device->type != DEVICE_WIRELESS)
        verdict = by_title(classifier, device, depth > 0);
    if (device->type == DEVICE_SWITCH && !verdict.why)
        return by_members(classifier, device, depth);
    return verdict.why ? verdict : by_device(classifier, device);
}

/* What arrives at a member is delivered to its bridge, so its own addresses answer nobody. */
static struct verdict decide_use(const struct classifier *classifier, const struct device *device)
{
    const struct device *group = master_of(classifier, device);
    if (group)
        return (struct verdict){.wire = WIRE_IGNORE,
                                .why =
                                    arena_format(classifier->arena, "a member of %s", group->name)};
    return decide(classifier, device, 0);
}

static struct msg_link describe(const struct classifier *classifier, const struct device *device)
{
    struct verdict verdict = decide_use(classifier, device);
    const char **addresses = arena_alloc(classifier->arena, device->address_count * sizeof(char *));
    for (size_t i = 0; i < device->address_count; i++)
        addresses[i] =
            arena_text(classifier->arena, address_format_subnet(&device->addresses[i]).text);
    return (struct msg_link){.interface = device->name,
                             .index = device->index,
                             .kind = wire_name(verdict.wire),
                             .why = verdict.why,
                             .up = device->up,
                             .needs_tls = verdict.needs_tls,
                             .addresses = {addresses, device->address_count}};
}

static int compare_links(const void *left, const void *right)
{
    const struct msg_link *a = left, *b = right;
    int order = (int)wire_parse(a->kind) - (int)wire_parse(b->kind);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

struct links links_classify(const struct config *config, const struct devices *devices,
                            struct arena *arena)
{
    struct classifier classifier = {config, devices, arena};
    struct links links = {arena_alloc(arena, devices->count * sizeof *links.items), devices->count};
    for (size_t i = 0; i < devices->count; i++)
        links.items[i] = describe(&classifier, &devices->items[i]);
    qsort(links.items, links.count, sizeof *links.items, compare_links);
    return links;
}

bool links_list(const struct config *config, struct links *out, struct arena *arena,
                struct error *error)
{
    struct devices devices;
    if (!links_scan(&devices, arena, error))
        return false;
    *out = links_classify(config, &devices, arena);
    return true;
}
