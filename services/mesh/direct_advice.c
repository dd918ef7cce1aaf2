#include "services/mesh/direct_advice.h"

#define OPEN_A_PORT                                                                                \
    "At either end, set `port_mapping = yes` under [mesh], or forward the mesh's UDP port on the " \
    "router and set `endpoint`. IPv6 at both ends also works."

static struct direct_advice without_address(const struct direct_facts *facts, struct arena *arena)
{
    if (facts->only_tcp)
        return (struct direct_advice){"this node's network lets no UDP through",
                                      "Allow UDP out of this network, or let the other node be "
                                      "reached on the mesh's TCP port and set `endpoint` there."};
    return (struct direct_advice){
        arena_format(arena,
                     "%s reaches no node on the internet by UDP over IPv4, and so does not know "
                     "its outside address",
                     facts->kind == NAT_UNKNOWN ? "this node" : facts->name),
        "Allow UDP out of that network, and pair it with a node that has a public address or a "
        "forwarded port."};
}

struct direct_advice direct_advice(const struct direct_facts *facts, struct arena *arena)
{
    const char *name = facts->name;
    switch (facts->peer.outcome) {
    case NAT_OFF_HERE:
    case NAT_OFF_THERE:
        return (struct direct_advice){
            arena_format(arena, "hole punching is off on %s",
                         facts->peer.outcome == NAT_OFF_HERE ? "this node" : name),
            "Remove `punch = no` from [mesh] on that node, and run `fourwire reload`."};
    case NAT_UNANSWERED:
        return (struct direct_advice){
            arena_format(arena, "%s does not answer the offer to punch a hole", name),
            "Upgrade Fourwire there, and check that it has paired with this node."};
    case NAT_NO_ADDRESS:
        return without_address(facts, arena);
    case NAT_BOTH_RANDOM:
        return (struct direct_advice){"both nodes are behind NATs that change ports", OPEN_A_PORT};
    case NAT_NO_WITNESS:
        return (struct direct_advice){
            arena_format(arena,
                         "a NAT changes ports, and no third node confirms the address of %s, which "
                         "a search for its port needs",
                         name),
            "Pair both with one node that each of them reaches directly. " OPEN_A_PORT};
    case NAT_NO_PORTS:
        return (struct direct_advice){"this node could not open the ports that its NAT calls for",
                                      "`fourwire logs mesh` says why. " OPEN_A_PORT};
    case NAT_SILENCE:
        return (struct direct_advice){"a NAT or firewall lets no probe through", OPEN_A_PORT};
    default:
        return (struct direct_advice){"still looking for a direct path", ""};
    }
}
