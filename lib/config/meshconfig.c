#include "lib/config/meshconfig.h"

#include <string.h>
#include <strings.h>

#include "lib/config/setting.h"
#include "proto/card.h"
#include "proto/overlay.h"

#define REKEY_CHILD 3600
#define REKEY_IKE ((uint64_t)4 * 3600)
#define ROUTER_PORT 4500 /* RFC 3948 2.1 */

static bool read_endpoint(struct setting_load *load, const char *value, uint16_t port,
                          struct meshconfig_endpoint *out, struct error *error)
{
    *out = (struct meshconfig_endpoint){.port = port};
    return !*value || hostport_parse(value, &out->host, &out->port, load->arena, error);
}

static bool read_prefixes(struct setting_load *load, const char *value,
                          struct meshconfig_prefixes *out, struct error *error)
{
    return meshconfig_parse_prefixes(setting_words(load, value), out, load->arena, error);
}

static bool read_lifetime(const char *value, uint64_t *out, struct error *error)
{
    return setting_duration(value, out, error) &&
           (*out || setting_expected(error, "at least a second", value));
}

static bool set_enabled(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->enabled, error);
}

static bool set_port(struct setting_load *load, const char *value, struct error *error)
{
    return setting_port(value, &load->mesh->port, error);
}

static bool set_tcp_port(struct setting_load *load, const char *value, struct error *error)
{
    load->mesh->tcp_port = 0;
    load->mesh->tcp_off = strcasecmp(value, "off") == 0;
    return load->mesh->tcp_off || setting_port(value, &load->mesh->tcp_port, error) ||
           setting_expected(error, "a number from 1 to 65535, or off", value);
}

static bool set_endpoint(struct setting_load *load, const char *value, struct error *error)
{
    return read_endpoint(load, value, 0, &load->mesh->endpoint, error);
}

static bool set_relay(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->relay, error);
}

static bool set_punch(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->punch, error);
}

static bool set_port_mapping(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->port_mapping, error);
}

static bool set_exit(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->exit, error);
}

static bool set_nat(struct setting_load *load, const char *value, struct error *error)
{
    load->mesh->nat_line = load->reader.line;
    return setting_flag(value, &load->mesh->nat, error);
}

static bool set_accept_routes(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->mesh->accept_routes, error);
}

static bool set_announce(struct setting_load *load, const char *value, struct error *error)
{
    struct meshconfig_prefixes *list = &load->mesh->announce;
    load->announce_line = load->reader.line;
    if (!read_prefixes(load, value, list, error))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const struct subnet *to = &list->items[i].to;
        if (overlay_contains(&to->address))
            return error_set(error, FAULT_USAGE,
                             "%s is among the mesh's own addresses, which follow from keys",
                             address_format_subnet(to).text);
    }
    return true;
}

static bool set_address(struct setting_load *load, const char *value, struct error *error)
{
    struct subnet given = {0};
    if (*value && (!address_parse_subnet(value, &given) || given.address.family != AF_INET))
        return setting_expected(error, "an IPv4 address (the IPv6 one follows from the key)",
                                value);
    if (*value && !overlay_allows_ipv4(&given.address))
        return setting_expected(
            error, "an address in 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or 198.18.0.0/15",
            value);
    /* A length changes nothing: each peer's address has a route of its own. */
    load->mesh->ipv4 = given.address;
    return true;
}

static bool set_interface(struct setting_load *load, const char *value, struct error *error)
{
    load->mesh->interface_line = load->reader.line;
    load->mesh->interface = arena_text(load->arena, value);
    for (const char *at = value; *at; at++) {
        if (*at <= ' ' || *at > '~' || strchr("/:%\"\\", *at) || *value == '.')
            return setting_expected(error, "an interface name like " MESHCONFIG_INTERFACE, value);
    }
    return (*value && strlen(value) <= LIMIT_INTERFACE) ||
           setting_expected(error, "a name of 1 to 15 characters", value);
}

static bool set_rekey_child(struct setting_load *load, const char *value, struct error *error)
{
    return read_lifetime(value, &load->mesh->rekey_child, error);
}

static bool set_rekey_ike(struct setting_load *load, const char *value, struct error *error)
{
    return read_lifetime(value, &load->mesh->rekey_ike, error);
}

const struct setting_section meshconfig_mesh = {
    .name = "mesh",
    .keys = (const struct setting_key[]){{"enabled", set_enabled},
                                         {"port", set_port},
                                         {"tcp_port", set_tcp_port},
                                         {"endpoint", set_endpoint},
                                         {"address", set_address},
                                         {"relay", set_relay},
                                         {"punch", set_punch},
                                         {"port_mapping", set_port_mapping},
                                         {"exit", set_exit},
                                         {"nat", set_nat},
                                         {"announce", set_announce},
                                         {"accept_routes", set_accept_routes},
                                         {"interface", set_interface},
                                         {"rekey_child", set_rekey_child},
                                         {"rekey_ike", set_rekey_ike},
                                         {0}}};

static bool select_router(struct setting_load *load, const char *name, struct error *error)
{
    struct meshconfig *mesh = load->mesh;
    struct arena *arena = load->arena;
    if (!card_check_name(name, error))
        return false;
    if (!mesh->routers)
        mesh->routers = arena_alloc(arena, LIMIT_ROUTERS * sizeof *mesh->routers);
    size_t place = 0;
    while (place < mesh->router_count && strcasecmp(mesh->routers[place].name, name) != 0)
        place++;
    if (place == LIMIT_ROUTERS)
        return error_set(error, FAULT_USAGE, "over the limit of %d routers", LIMIT_ROUTERS);
    if (place == mesh->router_count)
        mesh->routers[mesh->router_count++] =
            (struct meshconfig_router){.name = arena_text(arena, name), .line = load->reader.line};
    load->router = &mesh->routers[place];
    return true;
}

static bool set_router_endpoint(struct setting_load *load, const char *value, struct error *error)
{
    return read_endpoint(load, value, ROUTER_PORT, &load->router->endpoint, error);
}

static bool set_public_key(struct setting_load *load, const char *value, struct error *error)
{
    return setting_path(load, value, &load->router->public_key, error);
}

static bool set_local_id(struct setting_load *load, const char *value, struct error *error)
{
    (void)error;
    load->router->local_id = *value ? arena_text(load->arena, value) : NULL;
    return true;
}

static bool set_remote_id(struct setting_load *load, const char *value, struct error *error)
{
    (void)error;
    load->router->remote_id = *value ? arena_text(load->arena, value) : NULL;
    return true;
}

static bool set_routes(struct setting_load *load, const char *value, struct error *error)
{
    return read_prefixes(load, value, &load->router->routes, error);
}

const struct setting_section meshconfig_routers = {
    .name = "router",
    .select = select_router,
    .keys = (const struct setting_key[]){{"endpoint", set_router_endpoint},
                                         {"public_key", set_public_key},
                                         {"local_id", set_local_id},
                                         {"remote_id", set_remote_id},
                                         {"routes", set_routes},
                                         {0}}};

static bool select_policy(struct setting_load *load, const char *name, struct error *error)
{
    struct meshconfig *mesh = load->mesh;
    struct arena *arena = load->arena;
    if (!card_check_name(name, error))
        return false;
    if (!mesh->policies)
        mesh->policies = arena_alloc(arena, LIMIT_POLICIES * sizeof *mesh->policies);
    size_t place = 0;
    while (place < mesh->policy_count && strcasecmp(mesh->policies[place].name, name) != 0)
        place++;
    if (place == LIMIT_POLICIES)
        return error_set(error, FAULT_USAGE, "over the limit of %d policies", LIMIT_POLICIES);
    if (place == mesh->policy_count)
        mesh->policies[mesh->policy_count++] =
            (struct meshconfig_policy){.name = arena_text(arena, name), .line = load->reader.line};
    load->policy = &mesh->policies[place];
    return true;
}

static bool set_from(struct setting_load *load, const char *value, struct error *error)
{
    return meshconfig_parse_prefix(value, &load->policy->from, error);
}

static bool set_to(struct setting_load *load, const char *value, struct error *error)
{
    return meshconfig_parse_prefix(value, &load->policy->to, error);
}

static bool check_hop(const char *hop, struct error *error)
{
    struct address sid;
    if (address_parse(hop, &sid) ? sid.family == AF_INET6 : card_is_name(hop))
        return true;
    return setting_expected(error, "a node's name, or a SID as an IPv6 address", hop);
}

static bool set_via(struct setting_load *load, const char *value, struct error *error)
{
    struct meshconfig_policy *policy = load->policy;
    struct strings hops = setting_words(load, value);
    if (hops.count > LIMIT_WAYPOINTS)
        return error_set(error, FAULT_USAGE, "over the limit of %d waypoints", LIMIT_WAYPOINTS);
    policy->via_line = load->reader.line;
    for (policy->via_count = 0; policy->via_count < hops.count; policy->via_count++) {
        policy->via[policy->via_count] = hops.items[policy->via_count];
        if (!check_hop(hops.items[policy->via_count], error))
            return false;
    }
    return true;
}

static bool set_policy_exit(struct setting_load *load, const char *value, struct error *error)
{
    load->policy->exit = arena_text(load->arena, value);
    load->policy->exit_line = load->reader.line;
    return check_hop(value, error);
}

const struct setting_section meshconfig_policies = {
    .name = "policy",
    .select = select_policy,
    .keys = (const struct setting_key[]){
        {"from", set_from}, {"to", set_to}, {"via", set_via}, {"exit", set_policy_exit}, {0}}};

struct meshconfig meshconfig_defaults(void)
{
    return (struct meshconfig){.relay = true,
                               .punch = true,
                               .port = MESHCONFIG_PORT,
                               .interface = MESHCONFIG_INTERFACE,
                               .rekey_child = REKEY_CHILD,
                               .rekey_ike = REKEY_IKE};
}

static bool finish_exit(struct setting_load *load, struct error *error)
{
    const struct meshconfig *mesh = load->mesh;
    load->reader.line = mesh->nat_line;
    if (mesh->nat && !mesh->exit)
        return error_set(error, FAULT_USAGE, "only an exit does NAT; add `exit = true`");
    load->reader.line = load->announce_line;
    for (size_t i = 0; i < mesh->announce.count; i++) {
        if (!mesh->announce.items[i].to.prefix && !mesh->exit)
            return error_set(error, FAULT_USAGE,
                             "only an exit announces a default route; add `exit = true`");
    }
    return true;
}

static bool finish_policy(struct meshconfig_policy *policy, struct error *error)
{
    if (!policy->to.address.family && !policy->from.address.family)
        return error_set(error, FAULT_USAGE, "it matches nothing; add `to = PREFIX`");
    if (!policy->exit)
        return error_set(error, FAULT_USAGE, "it has no exit; add `exit = NODE`");
    return meshconfig_match_families(&policy->to, &policy->from, error);
}

bool meshconfig_finish(struct setting_load *load, struct error *error)
{
    struct meshconfig *mesh = load->mesh;
    if (!mesh->endpoint.port)
        mesh->endpoint.port = mesh->port;
    for (size_t i = 0; i < mesh->router_count; i++) {
        load->reader.line = mesh->routers[i].line;
        if (!mesh->routers[i].public_key)
            return error_set(error, FAULT_USAGE,
                             "the router '%s' has no key; add `public_key = /FILE.pem`",
                             mesh->routers[i].name);
    }
    for (size_t i = 0; i < mesh->policy_count; i++) {
        load->reader.line = mesh->policies[i].line;
        if (!finish_policy(&mesh->policies[i], error))
            return error_wrap(error, "the policy '%s'", mesh->policies[i].name);
    }
    return finish_exit(load, error);
}

bool meshconfig_steers_through(const struct meshconfig *mesh, const char *name)
{
    for (size_t i = 0; i < mesh->policy_count; i++) {
        for (size_t n = 0; n <= mesh->policies[i].via_count; n++) {
            if (strcasecmp(meshconfig_hop(&mesh->policies[i], n), name) == 0)
                return true;
        }
    }
    return false;
}

bool meshconfig_mentions(const struct meshconfig *mesh, const char *name)
{
    for (size_t i = 0; i < mesh->router_count; i++) {
        if (strcasecmp(mesh->routers[i].name, name) == 0)
            return true;
    }
    return meshconfig_steers_through(mesh, name);
}

struct subnet meshconfig_own_range(const struct meshconfig *mesh)
{
    struct subnet range = {mesh->ipv4, 24};
    range.address.bytes[3] = 0;
    return range;
}

bool meshconfig_is_node_address(const struct meshconfig *mesh, const struct subnet *to)
{
    struct subnet own = meshconfig_own_range(mesh);
    return to->prefix == 32 &&
           (address_subnet_within(to, &own) || address_subnet_within(to, &MESHCONFIG_IPV4_RANGE));
}

bool meshconfig_takes_from_peer(const struct meshconfig *mesh, const struct subnet *to)
{
    return mesh->accept_routes || meshconfig_is_node_address(mesh, to);
}

void meshconfig_describe(const struct meshconfig *mesh, const char *key, struct msg_peer *card,
                         struct arena *arena)
{
    const struct meshconfig_endpoint *at = &mesh->endpoint;
    card_set_mesh(card, key, mesh->port == MESHCONFIG_PORT ? 0 : mesh->port,
                  at->host ? hostport_format(at->host, at->port, arena) : "", arena);
    card->mesh_tcp_port = mesh->tcp_port;
}

bool meshconfig_parse_prefix(const char *text, struct subnet *out, struct error *error)
{
    if (!address_parse_subnet(text, out))
        return error_set(error, FAULT_USAGE,
                         "expected a prefix like 192.0.2.0/24 or 2001:db8::/48, not '%s'", text);
    struct address network = out->address;
    for (unsigned bit = out->prefix; bit < 8 * sizeof network.bytes; bit++)
        network.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    return address_equal(&network, &out->address) ||
           error_set(error, FAULT_USAGE,
                     "'%s' has host bits; write %s/%u for the subnet, or %s for the one host", text,
                     address_format(&network).text, out->prefix,
                     address_format(&out->address).text);
}

bool meshconfig_match_families(struct subnet *to, struct subnet *from, struct error *error)
{
    if (to->address.family == from->address.family)
        return true;
    if (to->address.family && !from->prefix)
        *from = (struct subnet){.address.family = to->address.family};
    else if (!to->prefix)
        *to = (struct subnet){.address.family = from->address.family};
    return to->address.family == from->address.family ||
           error_set(error, FAULT_USAGE, "%s and %s are not both IPv4 or both IPv6",
                     address_format_subnet(from).text, address_format_subnet(to).text);
}

static bool add(struct meshconfig_prefixes *list, struct subnet to, struct subnet from,
                struct error *error)
{
    if (!meshconfig_match_families(&to, &from, error))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (address_subnet_equal(&list->items[i].to, &to) &&
            address_subnet_equal(&list->items[i].from, &from))
            return true;
    }
    if (list->count == LIMIT_ANNOUNCED)
        return error_set(error, FAULT_USAGE, "over the limit of %d prefixes", LIMIT_ANNOUNCED);
    list->items[list->count++] = (struct meshconfig_prefix){to, from};
    return true;
}

static bool add_destination(struct meshconfig_prefixes *list, const char *word, struct subnet from,
                            struct error *error)
{
    struct subnet to;
    if (strcasecmp(word, "default") == 0)
        return add(list, (struct subnet){.address.family = AF_INET}, from, error) &&
               add(list, (struct subnet){.address.family = AF_INET6}, from, error);
    if (!meshconfig_parse_prefix(word, &to, error))
        return false;
    if (address_is_loopback(&to.address) || address_is_link_local(&to.address))
        return error_set(error, FAULT_USAGE, "%s never leaves its own link", word);
    return add(list, to, from, error);
}

bool meshconfig_parse_prefixes(struct strings words, struct meshconfig_prefixes *out,
                               struct arena *arena, struct error *error)
{
    *out =
        (struct meshconfig_prefixes){arena_alloc(arena, 2 * words.count * sizeof *out->items), 0};
    for (size_t i = 0; i < words.count; i++) {
        const char *to = words.items[i];
        struct subnet from = {0};
        if (i + 1 < words.count && strcasecmp(words.items[i + 1], "from") == 0) {
            i += 2;
            if (!meshconfig_parse_prefix(i < words.count ? words.items[i] : "", &from, error))
                return false;
        }
        if (!add_destination(out, to, from, error))
            return false;
    }
    return true;
}
