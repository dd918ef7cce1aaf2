/* The rules of forwarding, all in this file. A node is one hop: the hop limit falls between two
 * tunnels and at each End, while the host's kernel counts for what passes through the host. */
#include "services/mesh/forward/decide.h"

#include "services/mesh/forward/icmp.h"
#include "services/mesh/forward/ipedit.h"
#include "services/mesh/forward/srh.h"

static void drop(struct decision *decision, enum forward_drop why)
{
    decision->action = DECISION_DROP;
    decision->drop = why;
}

static void refuse(struct decision *decision, enum forward_drop why, enum icmp_kind error,
                   size_t value)
{
    decision->action = icmp_may_answer(&decision->view, error) ? DECISION_REFUSE : DECISION_DROP;
    decision->drop = why;
    decision->error = error;
    decision->error_value = (uint32_t)value;
}

static void refuse_unrouted(struct decision *decision)
{
    refuse(decision, FORWARD_NO_ROUTE, ICMP_KIND_NO_ROUTE, 0);
}

static void refuse_forbidden(struct decision *decision)
{
    refuse(decision, FORWARD_FORBIDDEN, ICMP_KIND_PROHIBITED, 0);
}

/* Drops the packet unless both its addresses can be routed. */
static bool routable(struct decision *decision, const struct ipview *view)
{
    enum ipview_scope from = ipview_scope(view->from, view->ipv6),
                      to = ipview_scope(view->to, view->ipv6);
    if (from == IPVIEW_LINK || to == IPVIEW_LINK)
        drop(decision, FORWARD_SCOPE);
    else if (from == IPVIEW_INVALID || to == IPVIEW_INVALID)
        drop(decision, FORWARD_MALFORMED);
    return from == IPVIEW_GLOBAL && to == IPVIEW_GLOBAL;
}

/* For a packet to a SID or the service, where no kernel looks at its extension headers. What comes
 * after a routing header with segments left is not for us (RFC 8200 4.2 and 4.4, RFC 8754 4.3.2).
 */
static inline bool accept_headers(struct decision *decision, bool for_sid)
{
    const struct ipview *view = &decision->view;
    bool onwards = srh_left(view) > decision->segments;
    size_t option =
        view->has_options ? ipview_bad_option(view, onwards ? view->routing : view->payload) : 0;
    if (option && view->data[option] & IPVIEW_OPTION_REPORT)
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_OPTION, option);
    else if (option)
        drop(decision, FORWARD_MALFORMED);
    else if (onwards && (!for_sid || view->data[view->routing + SRH_TYPE_AT] != SRH_TYPE))
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_FIELD, view->routing + SRH_TYPE_AT);
    return decision->action == DECISION_PASS;
}

/* Whether a node of the mesh wrapped this packet. */
static bool is_steered(const struct ipview *view)
{
    return view->routing && table_has_role(view->from, OVERLAY_PROBE);
}

/* Fragmenting the outer packet hides the overhead from the sender, but only our own exits
 * reassemble. Towards others it is the last resort, for IPv6 that may not be asked to shrink any
 * further (RFC 2473 7.1). */
static void fit(struct decision *decision)
{
    const struct ipview *view = &decision->view;
    const struct forward_policy *policy = decision->policy;
    size_t most = decision->mtu;
    if (policy && !policy->foreign_exit)
        most = TUNNEL_MTU;
    else if (view->ipv6 && most < IPVIEW_MIN_MTU6)
        most = IPVIEW_MIN_MTU6;

    if (view->size <= most)
        decision->action = DECISION_SPLIT_WRAP;
    else if (view->dont_fragment)
        refuse(decision, FORWARD_TOO_BIG, ICMP_KIND_TOO_BIG, most);
    else
        decision->action = DECISION_SPLIT;
}

static void to_tunnel(struct decision *decision, unsigned tunnel)
{
    decision->port = tunnel;
    decision->mtu = TUNNEL_MTU - (decision->policy ? srh_overhead(decision->policy) : 0);
    if (ipedit_is_syn(&decision->view))
        decision->answer_mtu = decision->mtu;
    if (decision->view.size > decision->mtu)
        fit(decision);
}

static void between_tunnels(struct decision *decision, const struct forward_table *table,
                            unsigned tunnel)
{
    if (!decision->hops)
        decision->hops = 1;
    if (!table->relay)
        refuse_forbidden(decision);
    else if (decision->view.hop_limit <= decision->hops)
        refuse(decision, FORWARD_HOP_LIMIT, ICMP_KIND_EXPIRED, 0);
    else
        to_tunnel(decision, tunnel);
}

static bool quotes_our_steering(const struct forward_table *table, const struct ipview *view)
{
    struct icmp_message message = icmp_read(view);
    struct ipview quoted;
    return message.kind >= ICMP_KIND_NO_ROUTE &&
           ipview_read_quoted(&quoted, message.body.next, message.body.left) && quoted.routing &&
           table_is_ours(table, quoted.from, OVERLAY_PROBE);
}

/* A node's IPv4 address is a private one with a route of its own. */
static bool is_a_node(struct bits bits, bool ipv6, struct lpm_match route)
{
    struct address address = bits_address(bits, ipv6);
    return ipv6 ? overlay_contains(&address)
                : route.to_length == 32 && overlay_allows_ipv4(&address);
}

/* Whether only a node can have this IPv4 address, whoever claims it. */
static bool in_node_range(const struct forward_table *table, struct bits address)
{
    struct bits_prefix own = bits_prefix(&(struct subnet){table->ipv4, 24});
    return bits_within(address, &table->reserved) ||
           (table->ipv4.family && bits_within(address, &own));
}

/* Whether the host may hear from `far` at `near`: only if it would answer through the mesh. */
static bool is_heard(const struct decision *decision, const struct forward_table *table,
                     struct bits far, struct bits near, bool ipv6)
{
    struct lpm_match back = table_accepted_route(table, near, far, ipv6);
    if (back.found && back.port != FORWARD_HOST)
        return true;
    /* An unpaired node can be served by our subnets or exit, but never calls this node itself. */
    if (table_in_overlay(far, ipv6))
        return table->accept_routes && !table_owns(table, near, ipv6);
    if (!ipv6 && in_node_range(table, far) &&
        table_route(table, near, far, false, false).to_length == 32)
        return false;
    bool from_router = decision->from < TUNNELS_MAX && table->routers[decision->from];
    return from_router || table_policy(table, near, far, ipv6);
}

/* Any router on the way may report an error, so what counts there is the packet that it quotes. */
static bool host_hears(const struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    if (decision->from == FORWARD_SERVICE ||
        is_heard(decision, table, view->from, view->to, view->ipv6))
        return true;
    struct icmp_message message = icmp_read(view);
    struct ipview quoted;
    return message.kind >= ICMP_KIND_NO_ROUTE &&
           ipview_read_quoted(&quoted, message.body.next, message.body.left) &&
           quoted.ipv6 == view->ipv6 && bits_equal(quoted.from, view->to) &&
           is_heard(decision, table, quoted.to, quoted.from, quoted.ipv6);
}

/* A SYN's MSS sizes what the host sends back, and a policy may steer that. */
static void to_host(struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    decision->port = FORWARD_HOST;
    if (!host_hears(decision, table)) {
        refuse_forbidden(decision);
    } else if (ipedit_is_syn(view)) {
        const struct forward_policy *back = table_policy(table, view->to, view->from, view->ipv6);
        decision->answer_mtu = TUNNEL_MTU - (back ? srh_overhead(back) : 0);
    }
}

/* `port` is the host or the service. */
static void to_this_node(struct decision *decision, const struct forward_table *table,
                         unsigned port)
{
    const struct ipview *view = &decision->view;
    if (port == FORWARD_SERVICE && !accept_headers(decision, false))
        return;
    struct icmp_probe_answer answer;
    bool answers_probe = ipview_is_icmp(view) && icmp_read_probe_answer(view, &answer);
    if (!answers_probe && port == FORWARD_HOST)
        to_host(decision, table);
    else if (!answers_probe && quotes_our_steering(table, view))
        decision->action = DECISION_RELAY_ERROR;
    else
        decision->port = FORWARD_SERVICE;
}

/* A policy's packet goes its way or nowhere. */
static void steer(struct decision *decision, const struct forward_table *table)
{
    struct lpm_match match = table_first_hop(table, decision->policy);
    if (match.found)
        to_tunnel(decision, match.port);
    else
        refuse_unrouted(decision);
}

/* The host may be a router for anyone, so it is outside the SR domain (RFC 8754 5.1): it may not
 * address a SID, nor send from the address that steered packets come from. */
static void from_host(struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    if (view->ipv6 && table_has_role(view->from, OVERLAY_PROBE)) {
        drop(decision, FORWARD_SPOOFED);
        return;
    }
    if (view->ipv6 && table_is_sid(table, view->to)) {
        refuse_forbidden(decision);
        return;
    }
    if (!table_owns(table, view->to, view->ipv6))
        decision->policy = table_policy(table, view->from, view->to, view->ipv6);
    if (decision->policy) {
        steer(decision, table);
        return;
    }
    unsigned port = table_own_route(table, view->from, view->to, view->ipv6, false).port;
    if (port < TUNNELS_MAX)
        to_tunnel(decision, port);
    else if (port != FORWARD_SERVICE)
        refuse_unrouted(decision);
    else if (accept_headers(decision, false))
        decision->port = port;
}

/* A trace has to go the way of the host's packets; errors and replies go back to whoever caused
 * them. */
static void from_service(struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    bool steered = is_steered(view);
    unsigned port = steered || icmp_read(view).kind == ICMP_KIND_REQUEST
                        ? table_own_route(table, view->from, view->to, view->ipv6, steered).port
                        : table_route(table, view->from, view->to, view->ipv6, false).port;
    if (port < TUNNELS_MAX)
        to_tunnel(decision, port);
    else if (port == FORWARD_DROP || steered)
        drop(decision, FORWARD_NO_ROUTE);
    else
        to_this_node(decision, table, port);
}

/* What is inside leaves by the host, whose own routes say where to. Only another node's address is
 * looked up here, since the host would hand it back or send it outside. */
static void unwrap(struct decision *decision, const struct forward_table *table,
                   const struct ipview *inner)
{
    if (!routable(decision, inner))
        return;
    if (table_owns(table, inner->from, inner->ipv6)) {
        drop(decision, FORWARD_SPOOFED);
        return;
    }
    struct lpm_match match = table_route(table, inner->from, inner->to, inner->ipv6, false);
    /* A node's claim to an address that a real network may have counts only if we accept it. */
    if (!inner->ipv6 && match.to_length == 32 && !in_node_range(table, inner->to))
        match = table_accepted_route(table, inner->from, inner->to, false);
    unsigned port = match.port;
    bool ours = port == FORWARD_HOST || port == FORWARD_SERVICE;
    bool overlay = is_a_node(inner->to, inner->ipv6, match);
    if ((!ours && !table->exit) || (inner->ipv6 && table_is_sid(table, inner->to))) {
        refuse_forbidden(decision);
        return;
    }
    *decision =
        (struct decision){.view = *inner, .from = decision->from, .congested = decision->congested};
    if (ours)
        to_this_node(decision, table, port);
    else if (!overlay)
        to_host(decision, table);
    else if (port < TUNNELS_MAX)
        between_tunnels(decision, table, port);
    else
        refuse_unrouted(decision);
}

/* RFC 8986 4.8. */
static void end_dt46(struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    struct ipview inner;
    if (!accept_headers(decision, true))
        return;
    if (srh_left(view) > decision->segments) {
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_FIELD, view->routing + SRH_LEFT_AT);
    } else if (table_in_overlay(view->from, true) && !table->accept_routes &&
               !is_heard(decision, table, view->from, view->to, true)) {
        refuse_forbidden(decision);
    } else if (view->partial) {
        decision->action = DECISION_REASSEMBLE;
    } else if (view->protocol != IPPROTO_IPV6 && view->protocol != IPPROTO_IPIP) {
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_PAYLOAD, view->payload);
    } else if (!ipview_read_inner(&inner, view, false)) {
        drop(decision, FORWARD_MALFORMED);
    } else {
        decision->congested = (view->traffic_class & IPEDIT_ECN_MASK) == IPEDIT_ECN_MASK &&
                              inner.traffic_class & IPEDIT_ECN_MASK;
        unwrap(decision, table, &inner);
    }
}

/* RFC 8986 4.1. Moves `to` on to the next segment, or refuses the packet. */
static bool end(struct decision *decision, struct bits *to)
{
    const struct ipview *view = &decision->view;
    if (!accept_headers(decision, true))
        return false;
    unsigned left = srh_left(view) - decision->segments;
    if (!left) {
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_PAYLOAD, view->payload);
    } else if (view->hop_limit <= ++decision->hops) {
        refuse(decision, FORWARD_HOP_LIMIT, ICMP_KIND_EXPIRED, 0);
    } else if (srh_check(view)) {
        refuse(decision, FORWARD_MALFORMED, ICMP_KIND_BAD_FIELD, srh_check(view));
    } else {
        decision->segments++;
        *to = srh_segment(view, left - 1);
        if (ipview_scope(*to, true) != IPVIEW_GLOBAL)
            drop(decision, FORWARD_MALFORMED);
    }
    return decision->action == DECISION_PASS;
}

static void from_tunnel(struct decision *decision, const struct forward_table *table)
{
    const struct ipview *view = &decision->view;
    /* A path may lead through its own head again, but it never ends there. */
    bool our_source = table_owns(table, view->from, view->ipv6);
    if (our_source && !is_steered(view)) {
        drop(decision, FORWARD_SPOOFED);
        return;
    }
    struct bits to = view->to;
    while (view->ipv6 && table_is_ours(table, to, OVERLAY_END)) {
        if (!end(decision, &to))
            return;
    }
    bool steered = decision->segments || is_steered(view);
    bool for_us = table_owns(table, to, view->ipv6);
    unsigned port = table_route(table, view->from, to, view->ipv6, steered).port;
    if (port < TUNNELS_MAX)
        between_tunnels(decision, table, port);
    else if (our_source && for_us)
        drop(decision, FORWARD_SPOOFED);
    else if (view->ipv6 && table_is_ours(table, to, OVERLAY_DT46))
        end_dt46(decision, table);
    else if (port == FORWARD_DROP || (steered && !for_us)) /* it would leave the mesh unopened */
        refuse_unrouted(decision);
    else
        to_this_node(decision, table, port);
}

void decide_packet(struct decision *decision, const struct forward_table *table, unsigned from,
                   const uint8_t *data, size_t size)
{
    *decision = (struct decision){.action = DECISION_PASS, .from = from};
    const struct ipview *view = &decision->view;
    if (!ipview_read(&decision->view, data, size)) {
        drop(decision, FORWARD_MALFORMED);
    } else if (from < TUNNELS_MAX && ipview_scope(view->to, view->ipv6) == IPVIEW_LINK) {
        decision->port = FORWARD_SERVICE;
        if (table_owns(table, view->from, view->ipv6))
            drop(decision, FORWARD_SPOOFED);
    } else if (routable(decision, view)) {
        if (from < TUNNELS_MAX)
            from_tunnel(decision, table);
        else if (from == FORWARD_HOST)
            from_host(decision, table);
        else
            from_service(decision, table);
    }
}

void decide_reassembled(struct decision *decision, const struct forward_table *table, unsigned from,
                        const uint8_t *data, size_t size)
{
    /* No outer packet is left to quote, so a refusal is about this one. */
    *decision = (struct decision){.action = DECISION_PASS, .from = from};
    struct ipview inner;
    if (ipview_read(&inner, data, size)) {
        decision->view = inner;
        unwrap(decision, table, &inner);
    } else {
        drop(decision, FORWARD_MALFORMED);
    }
}
