#include "services/mesh/ike/party.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool party_same_remote(const struct tunnel_path *a, const struct tunnel_path *b)
{
    return a->port == b->port && a->index == b->index && address_equal(&a->remote, &b->remote);
}

static bool is_at(const struct party *party, const struct tunnel_path *path)
{
    for (size_t i = 0; i < party->dialled_count; i++)
        if (party_same_remote(&party->dialled[i], path))
            return true;
    return party_same_remote(&party->status.path, path);
}

struct party *party_at(const struct ike *ike, const struct tunnel_path *path)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        if (ike->parties[i] && is_at(ike->parties[i], path))
            return ike->parties[i];
    return NULL;
}

bool party_we_choose(const struct party *party)
{
    return memcmp(party->ike->public_key, party->key, OVERLAY_KEY_SIZE) < 0;
}

bool party_may_ask(struct party *party)
{
    return ratelimit_take(&party->request_allowance, IKE_REQUEST_RATE, party->ike->now) == 0;
}

bool party_may_rekey(struct party *party)
{
    return ratelimit_take(&party->rekey_allowance, IKE_REKEY_RATE, party->ike->now) == 0;
}

bool party_may_begin(struct party *party)
{
    return ratelimit_take(&party->session_allowance, IKE_SESSION_RATE, party->ike->now) == 0;
}

bool party_is_up(const struct party *party)
{
    return party->session && !party->session->silent;
}

void party_problem(struct party *party, const char *format, ...)
{
    if (party_is_up(party))
        return;
    char text[PROBLEM_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    party->changed |= strcmp(text, party->problem) != 0;
    memcpy(party->problem, text, sizeof text);
    party->problem_at = party->ike->now;
}

void party_refused(struct ike *ike, struct party *party, const struct tunnel_path *path,
                   const char *why)
{
    ike->counters.refused++;
    snprintf(ike->refusal, sizeof ike->refusal, "a caller at %s %s",
             address_format(&path->remote).text, why);
    if (party)
        party_problem(party, "%s", ike->refusal);
}

const char *party_explain(uint16_t error)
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
    case NOTIFY_INVALID_SYNTAX:
    case NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD:
    case NOTIFY_INVALID_MAJOR_VERSION:
        return "and this node do not understand each other's messages";
    default:
        return "refused the tunnel: its log may say why";
    }
}

void party_move(struct party *party, struct session *session, const struct tunnel_path *path)
{
    session->path = *path;
    struct tunnel_path *told = &party->status.path;
    if (session != party->session ||
        (party_same_remote(told, path) && address_equal(&told->local, &path->local)))
        return;
    *told = *path;
    party->ike->hooks.moved(party->ike->hooks.context, party->tunnel, told);
}

void party_report(struct party *party)
{
    enum ike_state state = !party->session ? IKE_DOWN : party_is_up(party) ? IKE_UP : IKE_SILENT;
    if (state == party->status.state && !party->changed)
        return;
    if (state == IKE_UP)
        party->problem[0] = '\0';
    if (state == IKE_DOWN)
        party->suite[0] = '\0';
    if (state == IKE_DOWN && party->status.state != IKE_DOWN)
        party->status.since = party->ike->now;
    party->status.state = state;
    party->changed = false;
    party->ike->hooks.changed(party->ike->hooks.context, party->tunnel);
}
