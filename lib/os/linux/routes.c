#include "lib/os/routes.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/linux/netlink.h"
#include "lib/os/linux/route_plan.h"

#define PROTOCOL 134 /* marks a route or a rule as ours; no other tool is known to use it */
#define METRIC 1024
#define LAST_METRIC 4096
#define IPV6_ADVICE " (the sysctl net.ipv6.conf.default.disable_ipv6 must be 0)"

const struct routes_limits routes_limits = {.system = "Linux"};

struct routes {
    struct netlink netlink;
    int watch, lock;
    struct route_tables found;
    struct address ipv4; /* that we gave the TUN */
};

struct routes *routes_open(struct error *error)
{
    struct routes *routes = memory_zeroed(sizeof *routes);
    routes->watch =
        netlink_watch(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                      RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE | 1U << (RTNLGRP_IPV6_RULE - 1));
    routes->lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (routes->watch >= 0 && routes->lock >= 0 && netlink_open(&routes->netlink))
        return routes;
    error_system(error, "cannot watch the routing tables");
    routes_close(routes);
    return NULL;
}

void routes_close(struct routes *routes)
{
    netlink_close(&routes->netlink);
    if (routes->lock >= 0)
        close(routes->lock);
    if (routes->watch >= 0)
        close(routes->watch);
    route_tables_free(&routes->found);
    free(routes);
}

/* An abstract name belongs to the network namespace, and goes with its process. */
bool routes_lock(struct routes *routes, struct error *error)
{
    struct sockaddr_un name = {AF_UNIX, "\0fourwire-routes"};
    if (bind(routes->lock, (struct sockaddr *)&name, sizeof name) == 0)
        return true;
    if (errno != EADDRINUSE)
        return error_system(error, "cannot lock the routing tables");
    error_set(error, FAULT_USAGE, "another node on this machine already runs the mesh");
    return error_because(error, CAUSE_LOCKED);
}

int routes_watch(const struct routes *routes)
{
    return routes->watch;
}

static struct subnet subnet_of(const struct nlattr *attribute, int family, unsigned prefix)
{
    struct subnet subnet = {{.family = family}, prefix};
    netlink_address(attribute, family, &subnet.address);
    return subnet;
}

static void take_route(void *context, const struct nlmsghdr *message)
{
    struct route_tables *tables = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    if ((header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
        header->rtm_flags & RTM_F_CLONED)
        return;
    struct netlink_attributes found = netlink_parse(message, sizeof *header);
    struct route route = {.table = netlink_number(found.of[RTA_TABLE]),
                          .to =
                              subnet_of(found.of[RTA_DST], header->rtm_family, header->rtm_dst_len),
                          .action = header->rtm_type == RTN_UNICAST ? ROUTE_DEVICE
                                    : header->rtm_type == RTN_THROW ? ROUTE_THROW
                                                                    : ROUTE_UNREACHABLE};
    if (route.action == ROUTE_DEVICE && !found.of[RTA_VIA])
        route.index = netlink_number(found.of[RTA_OIF]);
    netlink_address(found.of[RTA_PREFSRC], header->rtm_family, &route.source);
    netlink_address(found.of[RTA_GATEWAY], header->rtm_family, &route.gateway);
    if (header->rtm_protocol == PROTOCOL)
        buffer_add(&tables->routes, &route, sizeof route);
    else if (route.table == ROUTE_TABLE_MAIN && !(header->rtm_flags & RTNH_F_LINKDOWN))
        buffer_add(&tables->main, &route, sizeof route);
}

static const uint8_t rule_actions[] = {[RULE_LOOKUP] = FR_ACT_TO_TBL,
                                       [RULE_GOTO] = FR_ACT_GOTO,
                                       [RULE_NOTHING] = FR_ACT_NOP,
                                       [RULE_UNREACHABLE] = FR_ACT_UNREACHABLE};

/* As a VPN's does. A rule for some address, interface or mark is its author's choice. */
static bool takes_all_traffic(const struct fib_rule_hdr *header,
                              const struct netlink_attributes *found)
{
    uint32_t table = netlink_number(found->of[FRA_TABLE]);
    bool selective = header->src_len || header->dst_len > 1 || found->of[FRA_IIFNAME] ||
                     found->of[FRA_OIFNAME] || found->of[FRA_FWMARK] || found->of[FRA_UID_RANGE] ||
                     found->of[FRA_IP_PROTO];
    return (header->family == AF_INET || header->family == AF_INET6) &&
           header->action == FR_ACT_TO_TBL && table && table != RT_TABLE_LOCAL &&
           (!selective || header->flags & FIB_RULE_INVERT);
}

static void take_rule(void *context, const struct nlmsghdr *message)
{
    struct route_tables *tables = context;
    const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
    struct netlink_attributes found = netlink_parse(message, sizeof *header);
    struct rule rule = {
        .priority = netlink_number(found.of[FRA_PRIORITY]),
        .target = netlink_number(found.of[header->action == FR_ACT_GOTO ? FRA_GOTO : FRA_TABLE]),
        .from = subnet_of(found.of[FRA_SRC], header->family, header->src_len),
        .to = subnet_of(found.of[FRA_DST], header->family, header->dst_len)};
    if (!found.of[FRA_PROTOCOL] || mnl_attr_get_u8(found.of[FRA_PROTOCOL]) != PROTOCOL) {
        if (rule.priority < tables->first_foreign && takes_all_traffic(header, &found))
            tables->first_foreign = rule.priority;
        return;
    }
    while (rule.action < RULE_UNREACHABLE && rule_actions[rule.action] != header->action)
        rule.action++;
    text_copy(rule.arrived_on, sizeof rule.arrived_on, netlink_text(found.of[FRA_IIFNAME]));
    if (found.of[FRA_SPORT_RANGE])
        *(found.of[FRA_IP_PROTO] && mnl_attr_get_u8(found.of[FRA_IP_PROTO]) == IPPROTO_TCP
              ? &rule.tcp_source_port
              : &rule.udp_source_port) = mnl_attr_get_u16(found.of[FRA_SPORT_RANGE]);
    if (found.of[FRA_SPORT_RANGE]) {
        const struct fib_rule_port_range *ports = mnl_attr_get_payload(found.of[FRA_SPORT_RANGE]);
        rule.more_ports = (uint32_t)(ports->end - ports->start);
    }
    if (found.of[FRA_SUPPRESS_PREFIXLEN]) /* -1 for none */
        rule.shortest = netlink_number(found.of[FRA_SUPPRESS_PREFIXLEN]) + 1;
    buffer_add(&tables->rules, &rule, sizeof rule);
}

static bool dump(struct routes *routes, uint16_t type, netlink_visit *visit)
{
    netlink_begin(&routes->netlink, type, NLM_F_DUMP, &(struct rtmsg){0}, sizeof(struct rtmsg));
    return netlink_finish(&routes->netlink, visit, &routes->found);
}

/* Whatever disturbs a dump raises an event too, and so another reading. */
static bool read_tables(struct routes *routes, struct error *error)
{
    struct route_tables *found = &routes->found;
    found->routes.size = found->rules.size = found->main.size = 0;
    found->first_foreign = UINT32_MAX;
    return (dump(routes, RTM_GETROUTE, take_route) && dump(routes, RTM_GETRULE, take_rule)) ||
           error_system(error, "cannot read the routing tables");
}

/* Each RTM_DEL follows its RTM_NEW. */
static struct nlmsghdr *begin_change(struct routes *routes, uint16_t new_type, bool present,
                                     const void *header, size_t size)
{
    return netlink_begin(&routes->netlink, present ? new_type : new_type + 1,
                         NLM_F_ACK | (present ? NLM_F_CREATE : 0), header, size);
}

/* Adding what is there is no failure, nor is removing what is not. */
static bool finish_change(struct routes *routes, bool present)
{
    return netlink_finish(&routes->netlink, NULL, NULL) ||
           (present ? errno == EEXIST
                    : errno == ESRCH || errno == ENOENT || errno == EADDRNOTAVAIL);
}

static bool set_route(struct routes *routes, const void *item, bool present)
{
    const struct route *route = item;
    bool on_link = route->index && !route->gateway.family;
    static const uint8_t types[] = {[ROUTE_DEVICE] = RTN_UNICAST,
                                    [ROUTE_THROW] = RTN_THROW,
                                    [ROUTE_UNREACHABLE] = RTN_UNREACHABLE};
    struct rtmsg header = {.rtm_family = (uint8_t)route->to.address.family,
                           .rtm_dst_len = (uint8_t)route->to.prefix,
                           .rtm_protocol = PROTOCOL,
                           .rtm_scope = on_link ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
                           .rtm_type = types[route->action],
                           .rtm_flags = route->gateway.family ? RTNH_F_ONLINK : 0};
    struct nlmsghdr *request = begin_change(routes, RTM_NEWROUTE, present, &header, sizeof header);
    mnl_attr_put_u32(request, RTA_TABLE, route->table);
    mnl_attr_put_u32(request, RTA_PRIORITY,
                     route->action == ROUTE_UNREACHABLE ? LAST_METRIC : METRIC);
    netlink_put_address(request, RTA_DST, &route->to.address);
    if (route->index)
        mnl_attr_put_u32(request, RTA_OIF, route->index);
    if (route->source.family)
        netlink_put_address(request, RTA_PREFSRC, &route->source);
    if (route->gateway.family)
        netlink_put_address(request, RTA_GATEWAY, &route->gateway);
    return finish_change(routes, present);
}

static bool set_rule(struct routes *routes, const void *item, bool present)
{
    const struct rule *rule = item;
    struct fib_rule_hdr header = {.family = (uint8_t)rule->to.address.family,
                                  .src_len = (uint8_t)rule->from.prefix,
                                  .dst_len = (uint8_t)rule->to.prefix,
                                  .action = rule_actions[rule->action]};
    /* An IPv6 socket with no address yet matches if the one that it would get does. */
    if (header.family == AF_INET6 && header.src_len)
        header.flags = FIB_RULE_FIND_SADDR;
    struct nlmsghdr *request = begin_change(routes, RTM_NEWRULE, present, &header, sizeof header);
    mnl_attr_put_u8(request, FRA_PROTOCOL, PROTOCOL);
    mnl_attr_put_u32(request, FRA_PRIORITY, rule->priority);
    if (rule->target)
        mnl_attr_put_u32(request, rule->action == RULE_GOTO ? FRA_GOTO : FRA_TABLE, rule->target);
    if (rule->shortest)
        mnl_attr_put_u32(request, FRA_SUPPRESS_PREFIXLEN, rule->shortest - 1);
    if (rule->from.prefix)
        netlink_put_address(request, FRA_SRC, &rule->from.address);
    if (rule->to.prefix)
        netlink_put_address(request, FRA_DST, &rule->to.address);
    if (*rule->arrived_on)
        mnl_attr_put_strz(request, FRA_IIFNAME, rule->arrived_on);
    if (rule->udp_source_port || rule->tcp_source_port) {
        uint16_t port = (uint16_t)(rule->udp_source_port | rule->tcp_source_port);
        mnl_attr_put_u8(request, FRA_IP_PROTO, rule->tcp_source_port ? IPPROTO_TCP : IPPROTO_UDP);
        mnl_attr_put(request, FRA_SPORT_RANGE, sizeof(struct fib_rule_port_range),
                     &(struct fib_rule_port_range){port, (uint16_t)(port + rule->more_ports)});
    }
    return finish_change(routes, present);
}

static bool set_address(struct routes *routes, unsigned index, const struct subnet *address,
                        bool present)
{
    struct ifaddrmsg header = {.ifa_family = (uint8_t)address->address.family,
                               .ifa_prefixlen = (uint8_t)address->prefix,
                               .ifa_flags = IFA_F_NODAD,
                               .ifa_index = index};
    struct nlmsghdr *request = begin_change(routes, RTM_NEWADDR, present, &header, sizeof header);
    netlink_put_address(request, IFA_LOCAL, &address->address);
    mnl_attr_put_u32(request, IFA_FLAGS, IFA_F_NODAD | IFA_F_NOPREFIXROUTE);
    return finish_change(routes, present);
}

static bool make_no_address(struct routes *routes, unsigned index)
{
    struct ifinfomsg header = {.ifi_index = (int)index};
    struct nlmsghdr *request =
        netlink_begin(&routes->netlink, RTM_SETLINK, NLM_F_ACK, &header, sizeof header);
    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);
    mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request, ipv6);
    mnl_attr_nest_end(request, families);
    return netlink_finish(&routes->netlink, NULL, NULL);
}

/* Two requests, because in one the link would be up before the mode is set. */
static bool bring_up(struct routes *routes, unsigned index, unsigned mtu)
{
    if (!make_no_address(routes, index))
        return false;
    struct ifinfomsg header = {.ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct nlmsghdr *request =
        netlink_begin(&routes->netlink, RTM_SETLINK, NLM_F_ACK, &header, sizeof header);
    mnl_attr_put_u32(request, IFLA_MTU, mtu);
    return netlink_finish(&routes->netlink, NULL, NULL);
}

static bool give_address(struct routes *routes, const struct device *tun,
                         const struct address *address, struct error *error)
{
    struct subnet subnet = address_as_subnet(address);
    for (size_t i = 0; i < tun->address_count; i++) {
        if (address_equal(&tun->addresses[i].address, address))
            return true;
    }
    if (!address->family || set_address(routes, tun->index, &subnet, true))
        return true;
    error_system(error, "cannot give %s the address %s%s", tun->name, address_format(address).text,
                 address->family == AF_INET6 ? IPV6_ADVICE : "");
    return error_because(error, CAUSE_OTHER); /* EACCES here means that IPv6 is off */
}

/* Routes or rules. */
struct kind {
    const char *name;
    size_t size;
    int (*compare)(const void *a, const void *b);
    bool (*set)(struct routes *routes, const void *item, bool present);
    bool adds_first; /* so that traffic which an old and a new item match is never without one */
};

static int compare_routes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct route));
}

static int compare_rules(const void *a, const void *b)
{
    const struct rule *x = a, *y = b;
    return x->priority != y->priority ? (x->priority < y->priority ? -1 : 1)
                                      : memcmp(a, b, sizeof *x);
}

/* Sets each of `items` that `others` lacks. Both are sorted. */
static bool set_difference(struct routes *routes, const struct kind *kind,
                           const struct buffer *items, const struct buffer *others, bool present,
                           struct error *error)
{
    bool ok = true;
    for (size_t at = 0; at < items->size; at += kind->size) {
        const uint8_t *item = items->data + at;
        if ((at && kind->compare(item - kind->size, item) == 0) ||
            bsearch(item, others->data, others->size / kind->size, kind->size, kind->compare))
            continue;
        if (!kind->set(routes, item, present))
            ok = error_system(error, "cannot %s a %s", present ? "add" : "remove", kind->name);
    }
    return ok;
}

static bool converge(struct routes *routes, const struct kind *kind, struct buffer *found,
                     struct buffer *wanted, struct error *error)
{
    qsort(buffer_room(found, 1) - found->size, found->size / kind->size, kind->size, kind->compare);
    qsort(buffer_room(wanted, 1) - wanted->size, wanted->size / kind->size, kind->size,
          kind->compare);
    bool ok = !kind->adds_first || set_difference(routes, kind, wanted, found, true, error);
    ok = set_difference(routes, kind, found, wanted, false, error) && ok;
    return (kind->adds_first || set_difference(routes, kind, wanted, found, true, error)) && ok;
}

/* Frees `wanted`. */
static bool set_tables(struct routes *routes, struct route_tables *wanted, struct error *error)
{
    static const struct kind route = {"route", sizeof(struct route), compare_routes, set_route,
                                      .adds_first = false};
    static const struct kind rule = {"rule", sizeof(struct rule), compare_rules, set_rule,
                                     .adds_first = true};
    bool ok = converge(routes, &route, &routes->found.routes, &wanted->routes, error);
    ok = converge(routes, &rule, &routes->found.rules, &wanted->rules, error) && ok;
    route_tables_free(wanted);
    return ok;
}

bool routes_apply(struct routes *routes, const struct routes_desired *desired,
                  const struct device *tun, const struct devices *tunnels, struct error *error)
{
    if (routes->ipv4.family && !address_equal(&routes->ipv4, &desired->ipv4))
        set_address(routes, tun->index, &(struct subnet){routes->ipv4, 32}, false);
    routes->ipv4 = desired->ipv4;
    if (!tun->up && !bring_up(routes, tun->index, desired->mtu))
        return error_system(error, "cannot bring %s up with IPv6" IPV6_ADVICE, tun->name);
    if (!give_address(routes, tun, &desired->ipv6, error) ||
        !give_address(routes, tun, &desired->ipv4, error) || !read_tables(routes, error))
        return false;
    struct route_tables wanted = {0};
    route_plan(desired, tun->index, tunnels, &routes->found, &wanted);
    return set_tables(routes, &wanted, error);
}

bool routes_clear(struct routes *routes, struct error *error)
{
    return read_tables(routes, error) && set_tables(routes, &(struct route_tables){0}, error);
}

void routes_list_installed(struct routes *routes, struct buffer *out)
{
    read_tables(routes, &(struct error){0});
    const struct route *route = (const void *)routes->found.routes.data;
    for (size_t i = 0; i < routes->found.routes.size / sizeof *route; i++) {
        struct routes_prefix prefix = {route[i].to,
                                       .from.address.family = route[i].to.address.family};
        if (route[i].table == ROUTE_TABLE_ROUTED && route[i].action == ROUTE_UNREACHABLE)
            buffer_add(out, &prefix, sizeof prefix);
    }
    const struct rule *rule = (const void *)routes->found.rules.data;
    for (size_t i = 0; i < routes->found.rules.size / sizeof *rule; i++) {
        struct routes_prefix prefix = {rule[i].to, rule[i].from};
        if (rule[i].target == ROUTE_TABLE_STEERED && prefix.from.prefix && !*rule[i].arrived_on)
            buffer_add(out, &prefix, sizeof prefix);
    }
}

bool routes_is_connected(const struct routes *routes, const struct subnet *to)
{
    return route_plan_covers(&routes->found.connected, to);
}

const char *routes_problem(const struct routes *routes)
{
    if (routes->found.first_foreign > ROUTE_PLAN_PRIORITIES)
        return "";
    return "another program's routing rule comes before the mesh's and leaves no room ahead of it, "
           "so it may take the mesh's traffic; give it a priority of 10 or more";
}
