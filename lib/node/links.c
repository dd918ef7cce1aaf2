#include "lib/node/links.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NESTING_MAX 4 /* a bond in a bridge is two */

/* How specific a line of [links] is. Within a class a prefix length or a count of literal
 * characters is added. */
enum {
    MATCH_NONE = 0,
    MATCH_GLOB = 1,
    MATCH_SUBNET = 1 << 16,
    MATCH_NAME = 1 << 17,
};

struct judge {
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

static int match(const char *pattern, const struct device *device)
{
    struct subnet subnet;
    if (strcasecmp(pattern, device->name) == 0)
        return MATCH_NAME;
    if (!address_parse_subnet(pattern, &subnet))
        return fnmatch(pattern, device->name, FNM_CASEFOLD) ? MATCH_NONE
                                                            : MATCH_GLOB + count_literals(pattern);
    for (size_t i = 0; i < device->address_count; i++) {
        if (address_in_subnet(&device->addresses[i].address, &subnet))
            return MATCH_SUBNET + (int)subnet.prefix;
    }
    return MATCH_NONE;
}

static struct verdict by_config(const struct judge *judge, const struct device *device)
{
    const struct config_link *best = NULL;
    int best_match = MATCH_NONE;
    for (size_t i = 0; i < judge->config->link_count; i++) {
        const struct config_link *line = &judge->config->links[i];
        int found = match(line->pattern, device);
        if (found > best_match || (best && found == best_match && line->line > best->line)) {
            best = line;
            best_match = found;
        }
    }
    if (!best)
        return (struct verdict){0};
    return (struct verdict){.wire = best->wire,
                            .why = arena_format(judge->arena, "config line %u: %.200s = %s",
                                                best->line, best->pattern, wire_name(best->wire))};
}

static struct verdict by_title(const struct judge *judge, const char *title)
{
    enum wire wire;
    if (strcmp(title, "Thunderbolt Bridge") == 0)
        wire = WIRE_THUNDERBOLT;
    else if (strstr(title, "Wi-Fi") || strstr(title, "AirPort"))
        wire = WIRE_WIFI;
    else if (strstr(title, "Ethernet") || strstr(title, "LAN") ||
             strstr(title, "Thunderbolt") == title)
        wire = WIRE_ETHERNET;
    else
        return (struct verdict){0};
    return (struct verdict){.wire = wire,
                            .why = arena_format(judge->arena, "its title is \"%s\"", title)};
}

static bool is_our_tunnel(const struct judge *judge, const struct device *device)
{
    const struct meshconfig *mesh = &judge->config->mesh;
    return device->type == DEVICE_TUN &&
           (fnmatch(LINKS_MESH_PATTERN, device->name, 0) == 0 ||
            (mesh->enabled && strcmp(mesh->interface, device->name) == 0));
}

static struct verdict by_tunnel(const struct judge *judge, const struct device *device)
{
    if (is_our_tunnel(judge, device))
        return (struct verdict){.wire = WIRE_MESH, .why = "Fourwire's own tunnel"};
    if (fnmatch("tailscale*", device->name, 0) == 0)
        return (struct verdict){.wire = WIRE_TAILNET, .why = "a Tailscale tunnel"};
    if (fnmatch("wt*", device->name, 0) == 0)
        return (struct verdict){.wire = WIRE_TAILNET, .why = "a NetBird tunnel"};
    if (device->type == DEVICE_WIREGUARD)
        return (struct verdict){.wire = WIRE_TAILNET,
                                .why = "a WireGuard tunnel, whose hub may read",
                                .needs_tls = true};
    return (struct verdict){.wire = WIRE_UNKNOWN, .why = "a tunnel of another program"};
}

static struct verdict by_device(const struct judge *judge, const struct device *device)
{
    switch (device->type) {
    case DEVICE_THUNDERBOLT:
        return (struct verdict){.wire = WIRE_THUNDERBOLT, .why = "its driver is thunderbolt-net"};
    case DEVICE_WIRELESS:
        return (struct verdict){.wire = WIRE_WIFI, .why = "a wireless device"};
    case DEVICE_NIC:
        return (struct verdict){.wire = WIRE_ETHERNET, .why = "a network card"};
    case DEVICE_VIRTUAL:
        return (struct verdict){
            .wire = WIRE_ETHERNET, .why = "a virtual Ethernet cable", .only_virtual = true};
    case DEVICE_TUN:
    case DEVICE_WIREGUARD:
        return by_tunnel(judge, device);
    default:
        return (struct verdict){.wire = WIRE_UNKNOWN, .why = "no rule knows this device"};
    }
}

static struct verdict decide(const struct judge *judge, const struct device *device, int depth);

/* Any member that is not Thunderbolt, even a container's, is a third party on the cable. */
// NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX bounds it
static struct verdict by_members(const struct judge *judge, const struct device *group, int depth)
{
    const struct device *shared = NULL, *cable = NULL;
    enum wire best = WIRE_UNKNOWN;
    bool all_cables = true;
    for (size_t i = 0; i < judge->devices->count && depth < NESTING_MAX; i++) {
        const struct device *member = &judge->devices->items[i];
        if (member->master != group->index)
            continue;
        struct verdict verdict = decide(judge, member, depth + 1);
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
            .wire = best, .why = arena_format(judge->arena, "like its member %s", shared->name)};
    if (cable && all_cables)
        return (struct verdict){.wire = WIRE_THUNDERBOLT, .why = "every member is Thunderbolt"};
    if (cable)
        return (struct verdict){.wire = WIRE_ETHERNET,
                                .why = arena_format(judge->arena,
                                                    "it shares the cable %s with other members",
                                                    cable->name)};
    return (struct verdict){.wire = WIRE_IGNORE, .why = "it has no physical member in use"};
}

// NOLINTNEXTLINE(misc-no-recursion): as by_members
static struct verdict decide(const struct judge *judge, const struct device *device, int depth)
{
    struct verdict verdict = by_config(judge, device);
    if (verdict.why)
        return verdict;
    if (device->type == DEVICE_LOOPBACK)
        return (struct verdict){.wire = WIRE_UNKNOWN, .why = "loopback, unless [links] names it"};
    if (device->type == DEVICE_GROUP)
        return by_members(judge, device, depth);
    verdict = by_title(judge, device->title);
    return verdict.why ? verdict : by_device(judge, device);
}

/* What arrives at a member is delivered to its bridge, so its own addresses answer nobody. */
static struct verdict decide_use(const struct judge *judge, const struct device *device)
{
    for (size_t i = 0; device->master && i < judge->devices->count; i++) {
        const struct device *group = &judge->devices->items[i];
        if (group->index == device->master && group->type == DEVICE_GROUP)
            return (struct verdict){.wire = WIRE_IGNORE,
                                    .why =
                                        arena_format(judge->arena, "a member of %s", group->name)};
    }
    return decide(judge, device, 0);
}

static struct msg_link describe(const struct judge *judge, const struct device *device)
{
    struct verdict verdict = decide_use(judge, device);
    const char **addresses = arena_alloc(judge->arena, device->address_count * sizeof(char *));
    for (size_t i = 0; i < device->address_count; i++)
        addresses[i] = arena_text(judge->arena, address_format_subnet(&device->addresses[i]).text);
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
    struct judge judge = {config, devices, arena};
    struct links links = {arena_alloc(arena, devices->count * sizeof *links.items), devices->count};
    for (size_t i = 0; i < devices->count; i++)
        links.items[i] = describe(&judge, &devices->items[i]);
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
