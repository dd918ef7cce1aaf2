#include "cli/debug/meshcheck.h"

#include <inttypes.h>
#include <string.h>

#include "cli/mesh_way.h"
#include "lib/os/tun.h"
#include "proto/wire.h"

static bool is_cause(const char *name, enum cause cause)
{
    return strcmp(name, error_cause_name(cause)) == 0;
}

static const char *advise_service(const struct msg_member *member, int tun_error)
{
    if (tun_error || member->cause_code == CAUSE_PERMISSION)
        return tun_advice(tun_error);
    if (member->cause_code == CAUSE_IN_USE)
        return "`sudo lsof -nP -iUDP` shows who holds the port. Or set another `port` under "
               "[mesh]; peers "
               "learn it from this node's next hello or card.";
    return *member->cause ? "See `fourwire logs mesh`; `fourwire reload` tries again."
                          : "Run `fourwire mesh up`.";
}

void meshcheck_service(struct diagnosis *found, const struct msg_member *member, int tun_error)
{
    diagnosis_add(found, FINDING_PROBLEM, "mesh", advise_service(member, tun_error),
                  "enabled, but %s%s%s", member->pid ? member->state : "not running",
                  *member->cause ? ": " : "", member->cause);
}

/* Its last hello listed its links, and the mesh was not among them. */
static bool says_it_has_none(const struct msg_peer *known)
{
    bool answered = false;
    for (size_t i = 0; known && i < known->endpoints.count; i++) {
        const struct msg_endpoint *endpoint = &known->endpoints.items[i];
        if (strcmp(endpoint->source, "hello") != 0)
            continue;
        if (wire_parse(endpoint->link) == WIRE_MESH)
            return false;
        answered = true;
    }
    return answered;
}

static const char *advise_router(const struct msg_mesh_peer *peer, struct arena *arena)
{
    return arena_format(arena,
                        "Compare [router %s] with its own settings and log. It needs the key "
                        "from `fourwire mesh key`, and UDP encapsulation.",
                        peer->name);
}

static const char *advise_peer(const struct msg_mesh_peer *peer, const struct msg_peer *known,
                               struct arena *arena)
{
    if (!*peer->address)
        return "Let the two meet on a wire, or add its card (`fourwire id`) again.";
    if (is_cause(peer->cause, CAUSE_UNTRUSTED))
        return "One end has an old mesh key for the other, or has not paired back. Swap cards "
               "again: `fourwire id` on each, and `fourwire peer add CARD` on the other.";
    if (is_cause(peer->cause, CAUSE_TIMED_OUT))
        return arena_format(arena,
                            "If the mesh runs on %s, a firewall or NAT stops UDP port %" PRIu64
                            ": open or forward it at one end, and set `endpoint` under [mesh] "
                            "there. Or pair both with a third node that they can reach, which lets "
                            "them punch a hole.",
                            peer->name,
                            known && known->mesh_port ? known->mesh_port : MESHCONFIG_PORT);
    return "One of the two needs an `endpoint` under [mesh] that the other can reach, or both a "
           "paired node that has one.";
}

void meshcheck_peer(struct diagnosis *found, const struct msg_mesh_peer *peer,
                    const struct msg_peer *known)
{
    if (*peer->via)
        diagnosis_add(found, *peer->direct_advice ? FINDING_WARNING : FINDING_OK, peer->name,
                      peer->direct_advice, "the mesh reaches it %s",
                      mesh_way_describe(peer, found->arena));
    else if (*peer->address && says_it_has_none(known))
        diagnosis_add(found, FINDING_WARNING, peer->name, "Run `fourwire mesh up` there.",
                      "it ran no mesh when it last answered");
    else
        diagnosis_add(found, FINDING_WARNING, peer->name,
                      peer->foreign ? advise_router(peer, found->arena)
                                    : advise_peer(peer, known, found->arena),
                      "the mesh does not reach it: %s",
                      *peer->problem ? peer->problem : "its tunnel is up, but has no route yet");
}

void meshcheck_forwarding(struct diagnosis *found, const struct msg_mesh_status *status)
{
    const char *problem = status->forwarding_problem;
    if (*status->port_mapping_problem)
        diagnosis_add(found, FINDING_WARNING, "mesh",
                      "Turn on PCP, NAT-PMP or UPnP on the router that has the public address, or "
                      "forward the mesh's UDP port there and set `endpoint` under [mesh].",
                      "port mapping: %s", status->port_mapping_problem);
    if (*status->tcp_problem)
        diagnosis_add(
            found, FINDING_WARNING, "mesh",
            "Do as that says under [mesh], or set `tcp_port = off`. Then run `fourwire reload`.",
            "%s", status->tcp_problem);
    if (!*problem)
        return;
    diagnosis_add(found, FINDING_PROBLEM, "mesh",
                  !found->macos && is_cause(status->forwarding_cause, CAUSE_OTHER)
                      ? "Load the modules with `sudo modprobe -a nft_chain_nat nft_masq nft_ct`, "
                        "or set `nat = false` and do the NAT yourself. Then run `fourwire reload`."
                      : "Do as that says, then run `fourwire reload`.",
                  "%s", problem);
}

void meshcheck_policies(struct diagnosis *found, const struct msg_mesh_routes *routes)
{
    for (size_t i = 0; i < routes->policies.count; i++) {
        const struct msg_mesh_policy *policy = &routes->policies.items[i];
        if (*policy->problem)
            diagnosis_add(found, FINDING_PROBLEM, "mesh",
                          "Bring that node back, or change the policy and run `fourwire reload`.",
                          "the policy '%s' drops its traffic: %s", policy->name, policy->problem);
    }
}
