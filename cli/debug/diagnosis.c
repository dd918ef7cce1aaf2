#include "cli/debug/diagnosis.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/debug/route_summary.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "proto/wire.h"

void diagnosis_add(struct diagnosis *self, enum finding_level level, const char *subject,
                   const char *advice, const char *format, ...)
{
    char text[2 * LIMIT_REASON];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct finding *finding = arena_alloc(self->arena, sizeof *finding);
    *finding = (struct finding){NULL, level, subject, arena_text(self->arena, text), advice};
    *(self->last ? &self->last->next : &self->first) = finding;
    self->last = finding;
    self->counts[level]++;
}

static void judge_service(struct diagnosis *self, const struct msg_member *member)
{
    const char *see = arena_format(self->arena, "See `fourwire logs %s`.", member->name);
    if (stack_state(member) == STACK_STOPPED)
        diagnosis_add(self, FINDING_PROBLEM, member->name,
                      arena_format(self->arena,
                                   "Run `fourwire-%s`, or `fourwire down` and `fourwire up`.",
                                   member->name),
                      "not running");
    else if (!stack_is_ready(member))
        diagnosis_add(self, FINDING_PROBLEM, member->name, see, "%s%s%s", member->state,
                      *member->cause ? "; last time: " : "", member->cause);
    else if (member->restarts)
        diagnosis_add(self, FINDING_WARNING, member->name, see,
                      "restarts so far: %" PRIu64 "; last time: %s", member->restarts,
                      member->cause);
}

void diagnosis_stack(struct diagnosis *self, const struct msg_stack *stack)
{
    if (stack_all_are(stack, STACK_STOPPED)) {
        diagnosis_add(self, FINDING_PROBLEM, "services", "Start them with `fourwire up --detach`.",
                      "not running");
        return;
    }
    if (stack_all_are(stack, STACK_READY))
        diagnosis_add(self, FINDING_OK, "services", "", "all ready");
    for (size_t i = 0; i < stack->services.count; i++) {
        const struct msg_member *member = &stack->services.items[i];
        if (stack_is_ready(member) || strcmp(member->name, stack_services[STACK_MESH]) != 0)
            judge_service(self, member);
    }
}

const char *diagnosis_address_advice(const struct diagnosis *self, const char *interface)
{
    if (self->macos)
        return "In System Settings > Network, set its TCP/IP to Using DHCP; with no server, it "
               "takes a link-local address.";
    return arena_format(self->arena,
                        "Turn on link-local addressing at both ends: `sudo nmcli connection add "
                        "type ethernet ifname %s ipv4.method link-local ipv6.method link-local`, "
                        "or until the next boot `sudo ip address add 169.254.10.1/16 dev %s` "
                        "(.2 at the other end).",
                        interface, interface);
}

void diagnosis_links(struct diagnosis *self, const struct msg_view *view)
{
    const char *usable = "";
    for (size_t i = 0; i < view->links.count; i++) {
        const struct msg_link *link = &view->links.items[i];
        if (!link->up || !wire_is_known(wire_parse(link->kind)))
            continue;
        if (link->addresses.count)
            usable = arena_format(self->arena, "%s%s%s (%s)", usable, *usable ? ", " : "",
                                  link->interface, link->kind);
        else
            diagnosis_add(self, FINDING_WARNING, "links",
                          diagnosis_address_advice(self, link->interface),
                          "%s (%s) is up but has no address", link->interface, link->kind);
    }
    if (*usable)
        diagnosis_add(self, FINDING_OK, "links", "", "%s", usable);
    else
        diagnosis_add(self, FINDING_PROBLEM, "links",
                      "`fourwire links` shows how each interface was judged; [links] in the config "
                      "overrides that.",
                      "no usable link is up");
}

static bool is_thunderbolt(const char *link)
{
    return wire_parse(link) == WIRE_THUNDERBOLT;
}

static void judge_cable(struct diagnosis *self, const char *peer,
                        const struct msg_candidate *candidate)
{
    if (is_thunderbolt(candidate->link) == is_thunderbolt(candidate->peer_link))
        return;
    const char *advice =
        is_thunderbolt(candidate->link)
            ? arena_format(self->arena,
                           "If it is a direct cable, add `INTERFACE = thunderbolt` under [links] "
                           "on %s, for its interface with the address %s.",
                           peer, candidate->address)
            : arena_format(self->arena,
                           "If it is a direct cable, add `%s = thunderbolt` under [links] here.",
                           candidate->interface);
    diagnosis_add(self, FINDING_WARNING, peer, advice,
                  "only %s calls the wire on %s Thunderbolt, so it is used as a LAN, with TLS",
                  is_thunderbolt(candidate->link) ? "this node" : peer, candidate->interface);
}

static bool is_routed(const struct msg_candidate *candidate)
{
    return strcmp(candidate->kind, CANDIDATE_ROUTED) == 0;
}

static const char *advise(const char *peer, const struct msg_candidate *candidate,
                          struct arena *arena)
{
    if (candidate_failure(candidate) == FAILURE_WRONG_KEY)
        return arena_format(arena,
                            "Another machine has that address, or %s has a new key. If so, run "
                            "`fourwire peer remove %s` and pair again.",
                            peer, peer);
    if (candidate_state(candidate) == CANDIDATE_UNTRUSTED)
        return arena_format(arena,
                            "%s has not paired back. Run `fourwire id` here, and `fourwire peer "
                            "add CARD` there with what it prints.",
                            peer);
    if (candidate_failure(candidate) == FAILURE_REFUSED)
        return arena_format(arena,
                            "The machine is there. Run `fourwire up --detach` on it; if it is up, "
                            "a firewall rejects TCP port %" PRIu64 ", or its port has changed.",
                            candidate->port);
    if (is_routed(candidate) && candidate_failure(candidate) == FAILURE_NO_GATEWAY)
        return arena_format(arena,
                            "If %s is across the internet, set `public = yes` under [node] there. "
                            "Else see `fourwire logs gateway` on it.",
                            peer);
    if (is_routed(candidate))
        return arena_format(arena,
                            "%s is on another network. If it is on, and one router joins the two, "
                            "as with VLANs, let that pass TCP port %" PRIu64
                            ". If it is in another place, run `fourwire mesh up` on both, or give "
                            "a public address with `fourwire peer add --at`.",
                            peer, candidate->port);
    if (candidate_failure(candidate) == FAILURE_NO_GATEWAY)
        return arena_format(arena,
                            "Another program may hold port %" PRIu64 " there, or the gateway "
                            "refuses this wire: see `fourwire logs gateway` on %s.",
                            candidate->port, peer);
    return arena_format(arena,
                        "If %s is on and plugged in, a firewall blocks the port: allow TCP port "
                        "%" PRIu64 " there.",
                        peer, candidate->port);
}

/* macOS fails such a connection at once, as if it had no route; but a link has a route to its own
 * neighbours, and one that is away takes seconds to fail. */
static bool is_local_network_denied(const struct diagnosis *self,
                                    const struct msg_candidate *candidate)
{
    return self->macos && wire_is_physical(wire_parse(candidate->link)) &&
           candidate_failure(candidate) == FAILURE_NO_ROUTE;
}

static void judge_candidate(struct diagnosis *self, const struct msg_route *route,
                            const struct msg_candidate *candidate)
{
    if (candidate_works(candidate)) {
        diagnosis_add(self, FINDING_OK, route->peer, "", "%s on %s answers%s in %.2f ms, %s",
                      candidate->link, candidate->interface,
                      is_routed(candidate) ? " through a router" : "", candidate->rtt_ms,
                      candidate->tls ? "TLS" : "plain");
        judge_cable(self, route->peer, candidate);
    } else if (is_local_network_denied(self, candidate) && route_summary_is_expected(candidate)) {
        diagnosis_add(self, FINDING_PROBLEM, route->peer,
                      "Allow it in System Settings > Privacy & Security > Local Network, for the "
                      "terminal that ran `fourwire up` or for fourwire, and restart the node. If "
                      "neither is listed, `fourwire service install --boot` needs no permission.",
                      "%s on %s, to %s: macOS seems to deny the Local Network permission (%s)",
                      candidate->link, candidate->interface, candidate->address,
                      candidate->problem);
    } else if (route_summary_is_expected(candidate) && (route->fault || !is_routed(candidate))) {
        diagnosis_add(self, route->fault ? FINDING_PROBLEM : FINDING_WARNING, route->peer,
                      advise(route->peer, candidate, self->arena), "%s on %s, to %s: %s",
                      candidate->link, candidate->interface, candidate->address,
                      candidate->problem);
    }
}

void diagnosis_route(struct diagnosis *self, const struct msg_route *route)
{
    size_t problems = self->counts[FINDING_PROBLEM];
    struct route_summary summary = route_summary_of(route);
    for (size_t i = 0; i < summary.count; i++)
        judge_candidate(self, route, summary.items[i]);
    if (route->fault && self->counts[FINDING_PROBLEM] == problems)
        diagnosis_add(
            self, FINDING_PROBLEM, route->peer,
            "Compare `fourwire links` at both ends: they need a cable, a subnet or a "
            "tailnet in common, or the mesh; Tailscale in userspace mode gives no link. Adding the "
            "peer's card again updates its addresses.",
            "no route: %s", route->reason);
}

void diagnosis_inbox(struct diagnosis *self, const char *peer, const struct msg_peer_status *status)
{
    const char *subject = *peer ? peer : "inbox", *whose = *peer ? "its" : "the";
    const char *advice =
        arena_format(self->arena,
                     "Make room %s (`fourwire partials` lists unfinished files), or set `inbox` "
                     "under [node].",
                     *peer ? "there" : "here");
    struct text_short room = text_bytes(status->inbox_free);
    if (*status->inbox_problem)
        diagnosis_add(
            self, FINDING_PROBLEM, subject,
            status->inbox_withheld
                ? DIAGNOSIS_WITHHELD_ADVICE
                : "It must exist, be writable and have room; `inbox` under [node] names it.",
            "%s inbox cannot take files: %s", whose, status->inbox_problem);
    else if (status->inbox_free < DIAGNOSIS_FULL_BYTES)
        diagnosis_add(self, FINDING_PROBLEM, subject, advice, "%s inbox is full: %s free", whose,
                      room.text);
    else if (status->inbox_free < DIAGNOSIS_LOW_BYTES)
        diagnosis_add(self, FINDING_WARNING, subject, advice, "%s inbox has only %s free", whose,
                      room.text);
    else
        diagnosis_add(self, FINDING_OK, subject, "", "%s inbox has %s free", whose, room.text);
}
