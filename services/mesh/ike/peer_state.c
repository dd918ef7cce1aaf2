#include "services/mesh/ike/peer_state.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool peer_state_same_remote(const struct tunnel_path *a, const struct tunnel_path *b)
{
    return tunnel_same_remote(a, b);
}

static bool is_at(const struct ike_peer_state *peer, const struct tunnel_path *path)
{
    for (size_t i = 0; i < peer->path_count; i++)
        if (peer_state_same_remote(&peer->paths[i], path))
            return true;
    return peer_state_same_remote(&peer->status.path, path);
}

struct ike_peer_state *peer_state_at(const struct ike *ike, const struct tunnel_path *path)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        if (ike->peers[i] && is_at(ike->peers[i], path))
            return ike->peers[i];
    return NULL;
}

bool peer_state_we_choose(const struct ike_peer_state *peer)
{
    return memcmp(peer->ike->public_key, peer->key, OVERLAY_KEY_SIZE) < 0;
}

bool peer_state_is_up(const struct ike_peer_state *peer)
{
    return peer->session && !peer->session->silent;
}

void peer_state_set_problem(struct ike_peer_state *peer, enum cause cause, const char *format, ...)
{
    if (peer_state_is_up(peer))
        return;
    char text[PROBLEM_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    peer->changed |= strcmp(text, peer->problem) != 0;
    memcpy(peer->problem, text, sizeof text);
    peer->status.cause = cause;
    peer->problem_at = peer->ike->now;
}

void peer_state_refused(struct ike *ike, struct ike_peer_state *peer,
                        const struct tunnel_path *path, enum cause cause, const char *why)
{
    ike->counters.refused++;
    snprintf(ike->refusal, sizeof ike->refusal, "a caller at %s %s",
             address_format(&path->remote).text, why);
    if (peer)
        peer_state_set_problem(peer, cause, "%s", ike->refusal);
}

const char *peer_state_explain(uint16_t error)
{
    switch (error) {
    case NOTIFY_NO_PROPOSAL_CHOSEN:
    case NOTIFY_INVALID_KE_PAYLOAD:
        return "has no proposal in common with this node: it needs AES-256-GCM or "
               "ChaCha20-Poly1305, SHA-256 or SHA-384, and X25519 or P-256";
    case NOTIFY_AUTHENTICATION_FAILED:
        return "refused this node's key or identity: check what it has on record for this node";
    case NOTIFY_TS_UNACCEPTABLE:
        return "has no traffic selectors in common with this node";
    case NOTIFY_TEMPORARY_FAILURE:
        return "put the tunnel off: it is busy, or has been dialled too often";
    case 0:
    case NOTIFY_INVALID_SYNTAX:
    case NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD:
    case NOTIFY_INVALID_MAJOR_VERSION:
        return "and this node do not understand each other's messages";
    default:
        return "refused the tunnel: its log may say why";
    }
}

void peer_state_set_path(struct ike_peer_state *peer, struct session *session,
                         const struct tunnel_path *path)
{
    session->path = *path;
    struct tunnel_path *reported = &peer->status.path;
    if (session != peer->session ||
        (peer_state_same_remote(reported, path) && address_equal(&reported->local, &path->local)))
        return;
    *reported = *path;
    peer->ike->hooks.moved(peer->ike->hooks.context, peer->tunnel, reported);
}

void peer_state_report(struct ike_peer_state *peer)
{
    enum ike_state state = !peer->session ? IKE_DOWN : peer_state_is_up(peer) ? IKE_UP : IKE_SILENT;
    if (state == peer->status.state && !peer->changed)
        return;
    if (state == IKE_UP)
        peer->problem[0] = '\0';
    if (state == IKE_DOWN)
        peer->suite[0] = '\0';
    if (state == IKE_DOWN && peer->status.state != IKE_DOWN)
        peer->status.since = peer->ike->now;
    peer->status.state = state;
    peer->changed = false;
    peer->ike->hooks.changed(peer->ike->hooks.context, peer->tunnel);
}
