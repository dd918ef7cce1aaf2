#include "services/gateway/gateway.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "lib/os/machine.h"

void gateway_set_view(struct gateway *gateway, const struct msg_view *view)
{
    uint64_t source = ipc_instance(gateway->daemon->ipc, "discovery");
    pthread_mutex_lock(&gateway->lock);
    arena_reset(&gateway->view_arena);
    schema_copy(schema_view(), &gateway->view, view, &gateway->view_arena);
    gateway->view_source = source;
    pthread_mutex_unlock(&gateway->lock);
}

void gateway_set_config(struct gateway *gateway, struct config *config)
{
    struct config *old = gateway->config;
    pthread_mutex_lock(&gateway->lock);
    gateway->config = config_hold(config);
    pthread_mutex_unlock(&gateway->lock);
    if (old)
        config_release(old);
}

bool gateway_view_is_live(const struct gateway *gateway)
{
    return gateway->view_source &&
           gateway->view_source == ipc_instance(gateway->daemon->ipc, "discovery");
}

struct admission gateway_admit(const struct gateway *gateway, const struct conn_info *info)
{
    struct admission_policy policy = {gateway->config->encrypt_always,
                                      gateway_view_is_live(gateway), gateway->config->is_public};
    return admission_judge(&gateway->view, policy, info);
}

struct msg_peer gateway_describe(struct gateway *gateway, struct arena *arena)
{
    pthread_mutex_lock(&gateway->lock);
    struct msg_peer copy, self = card_describe(gateway->config->name, gateway->identity.tls_sha256,
                                               gateway->config->port, gateway->view.links.items,
                                               gateway->view.links.count, arena);
    meshconfig_describe(&gateway->config->mesh, gateway->view.mesh_key, &self, arena);
    schema_copy(schema_peer(), &copy, &self, arena);
    pthread_mutex_unlock(&gateway->lock);
    return copy;
}

uint64_t gateway_ticket_lifetime(struct gateway *gateway)
{
    pthread_mutex_lock(&gateway->lock);
    uint64_t lifetime = gateway->config->ticket_lifetime;
    pthread_mutex_unlock(&gateway->lock);
    return lifetime;
}

bool gateway_job_is_new(struct gateway *gateway, const char *job, const char *interface)
{
    char name[sizeof gateway->jobs[0]];
    snprintf(name, sizeof name, "%s/%s", job, interface);
    bool seen = false;
    pthread_mutex_lock(&gateway->lock);
    for (size_t i = 0; !seen && i < GATEWAY_JOBS_REMEMBERED; i++)
        seen = strcmp(gateway->jobs[i], name) == 0;
    if (!seen)
        memcpy(gateway->jobs[gateway->next_job++ % GATEWAY_JOBS_REMEMBERED], name, sizeof name);
    pthread_mutex_unlock(&gateway->lock);
    return !seen;
}

static bool view_allows(struct gateway *gateway, const struct admission *admission,
                        const struct conn_info *info, const char *tls_sha256)
{
    pthread_mutex_lock(&gateway->lock);
    bool plain = admission_moves_plain(&gateway->view, admission, info, tls_sha256);
    pthread_mutex_unlock(&gateway->lock);
    return plain;
}

bool gateway_moves_plain(struct gateway *gateway, const struct admission *admission,
                         const struct conn_info *info, const struct paired_peer *peer)
{
    if (view_allows(gateway, admission, info, peer ? peer->tls_sha256 : NULL))
        return true;
    if (!peer || admission->level != ADMISSION_PLAIN_IF_ADVERTISED)
        return false;
    struct arena arena = {0};
    struct error error;
    struct msg_view view;
    struct ipc_caller caller = {gateway->daemon->ipc, &arena, &error, .timeout_ms = REFRESH_MS};
    /* The answer can come before the event, or the event before a late answer. */
    bool plain = ipc_discovery_refresh(&caller, &(struct msg_peer_name){peer->name}, &view)
                     ? admission_moves_plain(&view, admission, info, peer->tls_sha256)
                     : view_allows(gateway, admission, info, peer->tls_sha256);
    arena_free(&arena);
    return plain;
}

bool gateway_has_invitation(struct gateway *gateway)
{
    pthread_mutex_lock(&gateway->lock);
    bool any = invites_count(&gateway->invites, machine_uptime_ms());
    pthread_mutex_unlock(&gateway->lock);
    return any;
}

void gateway_ask_introducers(struct gateway *gateway)
{
    bool any = false;
    pthread_mutex_lock(&gateway->lock);
    for (size_t i = 0; i < gateway->view.peers.count; i++)
        any = any || gateway->view.peers.items[i].introducer;
    pthread_mutex_unlock(&gateway->lock);
    struct arena arena = {0};
    struct error error;
    struct ipc_caller caller = {gateway->daemon->ipc, &arena, &error,
                                .timeout_ms = INTRODUCTIONS_MS};
    if (any && !ipc_discovery_introductions(&caller, NULL, NULL))
        log_debug("%s", error.text);
    arena_free(&arena);
}

void invites_add(struct invites *invites, const struct invite *invite)
{
    struct invite *place = invites->items;
    for (size_t i = 1; i < INVITATIONS_MAX; i++) {
        if (invites->items[i].expires < place->expires)
            place = &invites->items[i];
    }
    *place = *invite;
}

bool invites_take(struct invites *invites, const char *secret, int64_t now, struct invite *out)
{
    for (size_t i = 0; strlen(secret) == CARD_SECRET_LENGTH && i < INVITATIONS_MAX; i++) {
        struct invite *invite = &invites->items[i];
        if (now < invite->expires &&
            CRYPTO_memcmp(invite->secret, secret, CARD_SECRET_LENGTH) == 0) {
            *out = *invite;
            OPENSSL_cleanse(invite, sizeof *invite);
            return true;
        }
    }
    return false;
}

size_t invites_count(const struct invites *invites, int64_t now)
{
    size_t count = 0;
    for (size_t i = 0; i < INVITATIONS_MAX; i++)
        count += now < invites->items[i].expires;
    return count;
}

const char *refusal_name(enum refusal reason)
{
    static const char *const names[REFUSAL_COUNT] = {
        [REFUSAL_UNKNOWN_LINK] = "unknown_link", [REFUSAL_NOT_PRIVATE] = "not_private",
        [REFUSAL_NEEDS_TLS] = "needs_tls",       [REFUSAL_NOT_ADVERTISED] = "not_advertised",
        [REFUSAL_HANDSHAKE] = "handshake",       [REFUSAL_BAD_REQUEST] = "bad_request",
        [REFUSAL_TOO_SLOW] = "too_slow",         [REFUSAL_TOO_MANY] = "too_many",
        [REFUSAL_NOT_PAIRED] = "not_paired",     [REFUSAL_TICKET] = "ticket",
        [REFUSAL_INVITATION] = "invitation"};
    return names[reason];
}

void refusal_note(struct refusals *refusals, enum refusal reason, const struct conn_info *info,
                  const struct admission *admission, const char *why)
{
    refusals->counts[reason]++;
    if (log_allow(&refusals->limits[reason]))
        log_warn("refused %s%s on %s (%s): %s", reason == REFUSAL_NEEDS_TLS ? "plain from " : "",
                 address_format(&info->remote).text, admission->interface,
                 wire_name(admission->link), why);
}
