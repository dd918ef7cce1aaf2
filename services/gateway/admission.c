#include "services/gateway/admission.h"

#include <string.h>

#include "lib/base/text.h"
#include "lib/node/reachability.h"
#include "proto/candidate.h"

#define TLS_HANDSHAKE_RECORD 0x16

static const struct msg_link *find_link(const struct msg_view *view, unsigned index)
{
    for (size_t i = 0; i < view->links.count; i++) {
        if (view->links.items[i].index == index)
            return &view->links.items[i];
    }
    return NULL;
}

static bool link_has(const struct msg_link *link, const struct address *address)
{
    for (size_t i = 0; i < link->addresses.count; i++) {
        struct subnet own;
        if (address_parse_subnet(link->addresses.items[i], &own) &&
            address_equal(&own.address, address))
            return true;
    }
    return false;
}

static void judge_link(const struct msg_link *link, const struct conn_info *info,
                       struct admission *out)
{
    out->level = ADMISSION_TLS;
    out->why = "this link needs TLS";
    if (out->link == WIRE_MESH) {
        out->class = "mesh";
    } else if (out->link == WIRE_TAILNET) {
        out->class = "tailnet";
        if (link->needs_tls)
            out->why = "this tunnel's hub may read what it carries";
        else if (!address_is_tailnet(&info->local) || !address_is_tailnet(&info->remote))
            out->why = "the addresses are not both the tailnet's";
        else
            out->level = ADMISSION_PLAIN;
    } else if (out->link != WIRE_THUNDERBOLT) {
        if (!address_is_link_local(&info->remote) && !reachability_is_on_link(link, &info->remote))
            out->class = CANDIDATE_ROUTED;
    } else if (!link_has(link, &info->local)) {
        out->why = "the address that was called is not the cable's";
    } else {
        out->class = "thunderbolt";
        out->level = link->needs_tls ? ADMISSION_TLS : ADMISSION_PLAIN_IF_ADVERTISED;
    }
}

struct admission admission_judge(const struct msg_view *view, struct admission_policy policy,
                                 const struct conn_info *info)
{
    const struct msg_link *link = find_link(view, info->index);
    struct admission out = {.level = ADMISSION_UNKNOWN_LINK,
                            .class = "lan",
                            .why = "the link is of no known kind; name it under [links] to use it",
                            .link = link ? wire_parse(link->kind) : WIRE_UNKNOWN};
    text_copy(out.interface, sizeof out.interface, link ? link->interface : "?");
    if (!link || !wire_is_known(out.link))
        return out;
    if (!address_is_private(&info->remote)) {
        out.is_public = true;
        out.class = policy.is_public ? CANDIDATE_ROUTED : out.class;
        out.level = policy.is_public ? ADMISSION_TLS : ADMISSION_NOT_PRIVATE;
        out.why =
            policy.is_public
                ? "a public address needs TLS"
                : "its address is not a private one; `public = yes` in [node] admits such callers";
        return out;
    }
    judge_link(link, info, &out);
    if (out.level > ADMISSION_TLS && (policy.encrypt_always || !policy.view_is_live)) {
        out.level = ADMISSION_TLS;
        out.why = policy.encrypt_always ? "this node has `encrypt = always`"
                                        : "discovery is not running, so the link may have changed";
    } else if (out.level > ADMISSION_TLS && info->unproven) {
        out.level = ADMISSION_TLS;
        out.why = "this system cannot tell which link a call to that address came through";
    }
    return out;
}

bool admission_is_tls(uint8_t first)
{
    return first == TLS_HANDSHAKE_RECORD;
}

static bool advertises_cable(const struct msg_peer *peer, const struct address *address)
{
    for (size_t i = 0; i < peer->endpoints.count; i++) {
        const struct msg_endpoint *endpoint = &peer->endpoints.items[i];
        struct address said;
        /* Anyone can send a beacon. Discovery stores nothing from one; this is a second guard. */
        if (strcmp(endpoint->source, "beacon") != 0 &&
            wire_parse(endpoint->link) == WIRE_THUNDERBOLT &&
            address_parse(endpoint->address, &said) && address_equal(&said, address))
            return true;
    }
    return false;
}

bool admission_moves_plain(const struct msg_view *view, const struct admission *admission,
                           const struct conn_info *info, const char *tls_sha256)
{
    if (admission->level != ADMISSION_PLAIN_IF_ADVERTISED)
        return admission->level == ADMISSION_PLAIN;
    for (size_t i = 0; i < view->peers.count; i++) {
        const struct msg_peer *peer = &view->peers.items[i];
        if ((!tls_sha256 || strcmp(peer->tls_sha256, tls_sha256) == 0) &&
            advertises_cable(peer, &info->remote))
            return true;
    }
    return false;
}
