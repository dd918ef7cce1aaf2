#include "lib/os/routes.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/linux/netlink.h"

#define PROTOCOL 134 /* marks a route or a rule as ours; no other tool is known to use it */
#define METRIC 1024
#define LAST_METRIC 4096

struct routes {
    struct netlink netlink;
    int watch, claim;
};

/* An abstract name belongs to the network namespace, and goes with its process. */
static int claim_host(void)
{
    struct sockaddr_un name = {AF_UNIX, "\0fourwire-routes"};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name) == 0)
        return fd;
    close(fd);
    return -1;
}

struct routes *routes_open(struct error *error)
{
    struct routes *routes = memory_zeroed(sizeof *routes);
    routes->watch =
        netlink_watch(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                      RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE | 1U << (RTNLGRP_IPV6_RULE - 1));
    routes->claim = routes->watch >= 0 ? claim_host() : -1;
    if (routes->claim >= 0 && netlink_open(&routes->netlink))
        return routes;
    if (errno == EADDRINUSE)
        error_set(error, FAULT_USAGE, "another node on this machine already runs the mesh");
    else
        error_system(error, "cannot watch the routing tables");
    routes_close(routes);
    return NULL;
}

void routes_close(struct routes *routes)
{
    netlink_close(&routes->netlink);
    if (routes->claim >= 0)
        close(routes->claim);
    if (routes->watch >= 0)
        close(routes->watch);
    free(routes);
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
    struct routes_state *state = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    if ((header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
        header->rtm_flags & RTM_F_CLONED)
        return;
    struct netlink_attributes found = netlink_parse(message, sizeof *header);
    struct routes_route route = {
        .table = netlink_number(found.of[RTA_TABLE]),
        .to = subnet_of(found.of[RTA_DST], header->rtm_family, header->rtm_dst_len),
        .action = header->rtm_type == RTN_UNICAST ? ROUTES_DEVICE
                  : header->rtm_type == RTN_THROW ? ROUTES_THROW
                                                  : ROUTES_UNREACHABLE};
    if (route.action == ROUTES_DEVICE)
        route.index = netlink_number(found.of[RTA_OIF]);
    netlink_address(found.of[RTA_PREFSRC], header->rtm_family, &route.source);
    if (header->rtm_protocol == PROTOCOL)
        buffer_add(&state->routes, &route, sizeof route);
    else if (route.table == ROUTES_MAIN_TABLE && route.index && !found.of[RTA_GATEWAY] &&
             !found.of[RTA_VIA] && !(header->rtm_flags & RTNH_F_LINKDOWN))
        buffer_add(&state->connected, &route, sizeof route);
}

static void take_rule(void *context, const struct nlmsghdr *message)
{
    struct routes_state *state = context;
    const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
    struct netlink_attributes found = netlink_parse(message, sizeof *header);
    if (!found.of[FRA_PROTOCOL] || mnl_attr_get_u8(found.of[FRA_PROTOCOL]) != PROTOCOL)
        return;
    struct routes_rule rule = {.priority = netlink_number(found.of[FRA_PRIORITY]),
                               .from =
                                   subnet_of(found.of[FRA_SRC], header->family, header->src_len),
                               .to = subnet_of(found.of[FRA_DST], header->family, header->dst_len),
                               .table = netlink_number(found.of[FRA_TABLE])};
    text_copy(rule.arrived_on, sizeof rule.arrived_on, netlink_text(found.of[FRA_IIFNAME]));
    if (found.of[FRA_SPORT_RANGE])
        rule.udp_source_port = mnl_attr_get_u16(found.of[FRA_SPORT_RANGE]);
    buffer_add(&state->rules, &rule, sizeof rule);
}

static bool dump(struct routes *routes, uint16_t type, netlink_visit *visit,
                 struct routes_state *state)
{
    netlink_begin(&routes->netlink, type, NLM_F_DUMP, &(struct rtmsg){0}, sizeof(struct rtmsg));
    return netlink_finish(&routes->netlink, visit, state);
}

/* Whatever disturbs a dump raises an event too, and so another reading. */
bool routes_read(struct routes *routes, struct routes_state *out)
{
    out->routes.size = out->rules.size = out->connected.size = 0;
    return dump(routes, RTM_GETROUTE, take_route, out) && dump(routes, RTM_GETRULE, take_rule, out);
}

/* Each RTM_DEL follows its RTM_NEW. */
static struct nlmsghdr *begin_change(struct routes *routes, uint16_t new_type, bool present,
                                     const void *header, size_t size)
{
    return netlink_begin(&routes->netlink, present ? new_type : new_type + 1,
                         NLM_F_ACK | (present ? NLM_F_CREATE : 0), header, size);
}

static bool finish_change(struct routes *routes, bool present)
{
    return netlink_finish(&routes->netlink, NULL, NULL) ||
           (present ? errno == EEXIST
                    : errno == ESRCH || errno == ENOENT || errno == EADDRNOTAVAIL);
}

bool routes_set_route(struct routes *routes, const struct routes_route *route, bool present)
{
    static const uint8_t types[] = {[ROUTES_DEVICE] = RTN_UNICAST,
                                    [ROUTES_THROW] = RTN_THROW,
                                    [ROUTES_UNREACHABLE] = RTN_UNREACHABLE};
    struct rtmsg header = {.rtm_family = (uint8_t)route->to.address.family,
                           .rtm_dst_len = (uint8_t)route->to.prefix,
                           .rtm_protocol = PROTOCOL,
                           .rtm_scope = route->index ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
                           .rtm_type = types[route->action]};
    struct nlmsghdr *request = begin_change(routes, RTM_NEWROUTE, present, &header, sizeof header);
    mnl_attr_put_u32(request, RTA_TABLE, route->table);
    mnl_attr_put_u32(request, RTA_PRIORITY,
                     route->action == ROUTES_UNREACHABLE ? LAST_METRIC : METRIC);
    netlink_put_address(request, RTA_DST, &route->to.address);
    if (route->index)
        mnl_attr_put_u32(request, RTA_OIF, route->index);
    if (route->source.family)
        netlink_put_address(request, RTA_PREFSRC, &route->source);
    return finish_change(routes, present);
}

bool routes_set_rule(struct routes *routes, const struct routes_rule *rule, bool present)
{
    struct fib_rule_hdr header = {.family = (uint8_t)rule->to.address.family,
                                  .src_len = (uint8_t)rule->from.prefix,
                                  .dst_len = (uint8_t)rule->to.prefix,
                                  .action = rule->table ? FR_ACT_TO_TBL : FR_ACT_UNREACHABLE};
    /* An IPv6 socket with no address yet matches if the one that it would get does. */
    if (header.family == AF_INET6 && header.src_len)
        header.flags = FIB_RULE_FIND_SADDR;
    struct nlmsghdr *request = begin_change(routes, RTM_NEWRULE, present, &header, sizeof header);
    mnl_attr_put_u8(request, FRA_PROTOCOL, PROTOCOL);
    mnl_attr_put_u32(request, FRA_PRIORITY, rule->priority);
    if (rule->table)
        mnl_attr_put_u32(request, FRA_TABLE, rule->table);
    if (rule->from.prefix)
        netlink_put_address(request, FRA_SRC, &rule->from.address);
    if (rule->to.prefix)
        netlink_put_address(request, FRA_DST, &rule->to.address);
    if (*rule->arrived_on)
        mnl_attr_put_strz(request, FRA_IIFNAME, rule->arrived_on);
    if (rule->udp_source_port) {
        uint16_t port = (uint16_t)rule->udp_source_port;
        mnl_attr_put_u8(request, FRA_IP_PROTO, IPPROTO_UDP);
        mnl_attr_put(request, FRA_SPORT_RANGE, sizeof(struct fib_rule_port_range),
                     &(struct fib_rule_port_range){port, port});
    }
    return finish_change(routes, present);
}

bool routes_set_address(struct routes *routes, unsigned index, const struct subnet *address,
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
bool routes_raise(struct routes *routes, unsigned index, unsigned mtu)
{
    if (!make_no_address(routes, index))
        return false;
    struct ifinfomsg header = {.ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct nlmsghdr *request =
        netlink_begin(&routes->netlink, RTM_SETLINK, NLM_F_ACK, &header, sizeof header);
    mnl_attr_put_u32(request, IFLA_MTU, mtu);
    return netlink_finish(&routes->netlink, NULL, NULL);
}
