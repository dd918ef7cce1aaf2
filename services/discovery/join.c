/* An invitation can be used once, so it is sent to one address: the first that proves the inviter's
 * key in a health request. */
#include "services/discovery/join.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/daemon/stack.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "services/discovery/peer_table.h"
#include "services/discovery/resolve.h"

struct join {
    struct discovery *discovery;
    struct call *call; /* its arena holds the rest */
    struct msg_peer inviter;
    enum peers_trust trust;
    struct msg_join request;
    struct control_target target;
    bool ok;
    struct error error;
};

static void end(struct join *join)
{
    if (join->ok)
        call_reply(join->call, &join->inviter);
    else
        call_fail(join->call, &join->error);
    free(join);
}

static void pair(void *context)
{
    struct join *join = context;
    const struct discovery *discovery = join->discovery;
    struct error *error = &join->error;
    struct control_request request = {.path = "/v1/join",
                                      .job = call_job(join->call),
                                      .schema = schema_join(),
                                      .body = &join->request,
                                      .timeout_ms = JOIN_ANSWER_MS,
                                      .cancel = workqueue_cancel_fd(discovery->workqueue)};
    join->ok = (control_ask(&discovery->identity, &join->target, &request, call_arena(join->call),
                            error) ||
                error_wrap(error, "cannot pair with %s", join->inviter.name)) &&
               peers_add(&discovery->daemon->home, &join->inviter, join->trust, error);
    if (!join->ok)
        return;
    log_info("paired with %s by its invitation", join->inviter.name);
    /* The pairing stands, and a service that cannot reload has its own trouble to report. */
    if (!stack_reload(discovery->daemon->ipc, "discovery", error))
        log_warn("%s", error->text);
}

static void on_paired(void *context)
{
    struct join *join = context;
    if (join->ok && !join->discovery->stopping) {
        join->ok = peer_table_load(join->discovery, &join->error);
        peer_table_publish(join->discovery);
    }
    end(join);
}

static void on_found(void *context, const struct parallel_get_result *outcome)
{
    struct join *join = context;
    if (!outcome->target) {
        join->error = outcome->error;
        if (*join->inviter.at && join->error.cause == CAUSE_CLOSED)
            error_prepend(&join->error, "across the internet it needs `public = yes` in [node]");
        error_prepend(&join->error, "cannot reach %s", join->inviter.name);
        end(join);
        return;
    }
    join->target = *outcome->target;
    join->target.interface = arena_text(call_arena(join->call), outcome->target->interface);
    join->target.tls_sha256 = join->inviter.tls_sha256;
    workqueue_run(join->discovery->workqueue, pair, on_paired, join);
}

/* What peers_add would refuse is refused here, before the invitation is spent. */
static bool check_inviter(const struct discovery *discovery, const char *name,
                          struct msg_peer *inviter, struct arena *arena, struct error *error)
{
    struct peers peers = {discovery->view.peers.items, discovery->view.peers.count};
    if (strcmp(inviter->tls_sha256, discovery->identity.tls_sha256) == 0)
        return error_set(
            error, FAULT_USAGE,
            "this node made that invitation; run `fourwire join` on the other machine");
    const char *section;
    return peers_name_card(&discovery->daemon->home, &peers, name, inviter, &section, arena,
                           error) &&
           (!section || peers_refuse_name(inviter->name, section, error));
}

static bool find_inviter(struct join *join, const struct resolved *at)
{
    struct msg_peer inviter = join->inviter;
    resolve_add_endpoints(&inviter, at, call_arena(join->call));
    struct parallel_get_request plan = {.peer = &inviter,
                                        .path = "/v1/health",
                                        .patient = true,
                                        .job = call_job(join->call),
                                        .reply_schema = schema_health(),
                                        .done = on_found,
                                        .context = join};
    if (parallel_get_start(join->discovery, &plan))
        return true;
    join->error = at->error;
    return at->error.fault ? error_wrap(&join->error, "cannot reach %s", inviter.name)
                           : error_set(&join->error, FAULT_UNREACHABLE,
                                       "none of the addresses of %s is on a network of this "
                                       "machine, or has a route; compare "
                                       "`fourwire links` on both. Across the internet, it needs "
                                       "`public = yes` in [node] and `fourwire invite --at HOST`",
                                       inviter.name);
}

static void on_resolved(void *context, const char *at, const char *key,
                        const struct resolved *found)
{
    (void)at;
    (void)key;
    struct join *join = context;
    if (join->discovery->stopping)
        error_set(&join->error, FAULT_DOWN, "discovery is stopping");
    if (join->discovery->stopping || !find_inviter(join, found))
        end(join);
}

void join_begin(struct discovery *discovery, struct call *call)
{
    const struct msg_join_request *request = call_request(call);
    struct arena *arena = call_arena(call);
    struct join *join = memory_zeroed(sizeof *join);
    join->discovery = discovery;
    join->call = call;
    join->trust = request->introducer ? PEERS_INTRODUCER : PEERS_AS_BEFORE;
    join->request.card = card_format(&discovery->card, arena);
    if (!card_parse_invitation(request->invitation, &join->inviter, &join->request.secret, arena,
                               &join->error) ||
        !check_inviter(discovery, request->name, &join->inviter, arena, &join->error))
        end(join);
    else if (*join->inviter.at)
        resolve_start(discovery, join->inviter.at, "", on_resolved, join);
    else
        on_resolved(join, "", "", &(struct resolved){0});
}
