#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/tls.h"
#include "lib/os/machine.h"
#include "lib/os/random.h"
#include "services/gateway/accept.h"
#include "services/gateway/http.h"
#include "services/gateway/listeners.h"

#define FIRST_VIEW_MS 2000

static void on_view(void *state, const void *body)
{
    struct gateway *gateway = state;
    const struct msg_view *view = body;
    /* An event may have waited while fetch_view got something newer. */
    if (view->serial < gateway->view.serial)
        return;
    gateway_set_view(gateway, view);
    listeners_follow(gateway->listeners, &gateway->view);
}

/* Asking, rather than waiting for the event, lets "ready" mean "listening". */
static void fetch_view(struct gateway *gateway)
{
    struct arena arena = {0};
    struct error error;
    struct msg_view view;
    struct ipc_caller caller = {gateway->daemon->ipc, &arena, &error, .timeout_ms = FIRST_VIEW_MS};
    if (ipc_discovery_state(&caller, NULL, &view))
        on_view(gateway, &view);
    else
        log_warn("no link is served until discovery tells what they are: %s", error.text);
    arena_free(&arena);
}

static void stop(void *state)
{
    struct gateway *gateway = state;
    listeners_free(gateway->listeners);
    accept_stop(gateway);
    if (gateway->http)
        http_close(gateway->http);
    if (gateway->ticket_keys)
        ticket_keys_close(gateway->ticket_keys);
    SSL_CTX_free(gateway->tls);
    identity_free(&gateway->identity);
    config_release(gateway->config);
    arena_free(&gateway->view_arena);
    OPENSSL_cleanse(&gateway->invites, sizeof gateway->invites);
    pthread_mutex_destroy(&gateway->lock);
    free(gateway);
}

static bool open_parts(struct gateway *gateway, struct error *error)
{
    struct daemon *daemon = gateway->daemon;
    if (!listeners_set_port(gateway->listeners, daemon->config->port, error) ||
        !identity_load(&gateway->identity, &daemon->home, error))
        return false;
    gateway->tls = tls_server_context(&gateway->identity, error);
    gateway->ticket_keys = gateway->tls ? ticket_keys_open(&daemon->home, error) : NULL;
    gateway->http = gateway->ticket_keys ? http_open(error) : NULL;
    return gateway->http &&
           events_subscribe(daemon->events, &event_discovery_view, on_view, gateway, error);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct gateway *gateway = memory_zeroed(sizeof *gateway);
    gateway->daemon = daemon;
    gateway->listeners = listeners_new(daemon->loop, accept_connection, gateway);
    TAILQ_INIT(&gateway->connections);
    pthread_mutex_init(&gateway->lock, NULL);
    gateway_set_config(gateway, daemon->config);
    if (!open_parts(gateway, error)) {
        stop(gateway);
        return NULL;
    }
    fetch_view(gateway);
    return gateway;
}

static bool reload(void *state, struct error *error)
{
    struct gateway *gateway = state;
    gateway_set_config(gateway, gateway->daemon->config);
    if (!ticket_keys_reload(gateway->ticket_keys, error))
        return false;
    accept_drop_unpaired(gateway);
    return listeners_set_port(gateway->listeners, gateway->config->port, error);
}

/* A public node is known by its first public address, unless it is told another. */
static bool set_place(const struct gateway *gateway, const char *at, struct msg_peer *self,
                      struct arena *arena, struct error *error)
{
    for (size_t i = 0; !*at && gateway->config->is_public && i < self->endpoints.count; i++) {
        struct address address;
        if (address_parse(self->endpoints.items[i].address, &address) &&
            !address_is_private(&address))
            at = self->endpoints.items[i].address;
    }
    return !*at || card_set_at(self, at, arena, error);
}

static void on_invite(void *state, struct call *call)
{
    struct gateway *gateway = state;
    struct invite invite = {.expires = machine_uptime_ms() + INVITATION_MS};
    const struct msg_invite *request = call_request(call);
    struct error error;
    struct msg_peer self = gateway_describe(gateway, call_arena(call));
    if ((*request->name && !card_check_name(request->name, &error)) ||
        !set_place(gateway, request->at, &self, call_arena(call), &error)) {
        call_fail(call, &error);
        return;
    }
    text_copy(invite.name, sizeof invite.name, request->name);
    random_hex(invite.secret, sizeof invite.secret);
    pthread_mutex_lock(&gateway->lock);
    invites_add(&gateway->invites, &invite);
    pthread_mutex_unlock(&gateway->lock);
    log_info("made an invitation, good once and for %d minutes", INVITATION_MS / 60000);
    call_reply(call, &(struct msg_invitation){
                         card_format_invitation(&self, invite.secret, call_arena(call))});
}

static void on_state(void *state, struct call *call)
{
    struct gateway *gateway = state;
    struct msg_refusal_count refusals[REFUSAL_COUNT];
    for (enum refusal reason = 0; reason < REFUSAL_COUNT; reason++)
        refusals[reason] =
            (struct msg_refusal_count){refusal_name(reason), gateway->refusals.counts[reason]};
    struct msg_gateway_state out = {.has_view = gateway_view_is_live(gateway),
                                    .accepted = gateway->accepted,
                                    .streams = gateway->streams,
                                    .refusals = {refusals, REFUSAL_COUNT}};
    pthread_mutex_lock(&gateway->lock);
    out.invitations = invites_count(&gateway->invites, machine_uptime_ms());
    pthread_mutex_unlock(&gateway->lock);
    listeners_describe(gateway->listeners, &out, call_arena(call));
    accept_describe(gateway, &out, call_arena(call));
    call_reply(call, &out);
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {
        {&method_gateway_invite, on_invite}, {&method_gateway_state, on_state}, {0}};
    static const char *const writes[] = {TICKET_KEYS_FILE, HOME_PEERS, HOME_PEERS_LOCK, NULL};
    static const struct needs needs = {.rights = SANDBOX_LISTEN, .files.writes = writes};
    static const struct service service = {
        .name = "gateway",
        .summary = "Admits peers' connections, speaks TLS and HTTP, and issues tickets.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .handlers = handlers,
        .needs = &needs};
    return daemon_main(argc, argv, &service);
}
