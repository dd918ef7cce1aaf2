#include "services/mesh/ike/timers.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/informational.h"
#include "services/mesh/ike/initiator.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/rekey_child.h"
#include "services/mesh/ike/rekey_ike.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

#define PASSES_MAX 16
#define SLEEP_MAX_MS (3600 * 1000)

static int64_t round_up(int64_t time, int64_t step)
{
    return (time + step - 1) / step * step;
}

static void check_when_quiet(struct session *session)
{
    struct ike *ike = session->peer->ike;
    int64_t quiet_at = round_up(session->heard + IKE_QUIET_MS, IKE_BUSY_POLL_MS);
    bool sent = session->peer->sent > session->heard;
    if (state_due(ike,
                  sent ? quiet_at : round_up(session->heard + IKE_IDLE_MS, IKE_IDLE_POLL_MS))) {
        sa_begin_request(session->sa, REQUEST_LIVENESS);
        exchange_request(session->sa, &(struct payload_writer){0});
    } else if (!sent) {
        /* The dataplane does not report each send, so poll. */
        state_due(ike, quiet_at > ike->now ? quiet_at : round_up(ike->now + 1, IKE_IDLE_POLL_MS));
    }
}

/* Any request serves as a liveness check. */
static void check_overdue(struct session *session)
{
    struct sa *sa = session->sa;
    int64_t next_id_out = state_max(sa->request->started, session->heard + IKE_QUIET_MS);
    if (session->silent) {
        state_due(sa->ike, round_up(sa->ike->now + 1, IKE_IDLE_POLL_MS));
    } else if (state_due(sa->ike, next_id_out + IKE_OVERDUE_MS + 2 * sa->round_trip)) {
        session->silent = true;
        peer_state_set_problem(session->peer, CAUSE_TIMED_OUT, "the peer has stopped answering");
    }
}

static void tick_liveness(struct session *session)
{
    struct ike *ike = session->peer->ike;
    if (session->sa->request)
        check_overdue(session);
    else
        check_when_quiet(session);
    int64_t last = state_max(session->last_sent, session->peer->sent);
    if (session->path.transport == TUNNEL_UDP &&
        state_due(ike, round_up(last + IKE_KEEPALIVE_MS, IKE_IDLE_POLL_MS))) {
        session->last_sent = ike->now;
        ike->hooks.send(ike->hooks.context, &session->path, (const uint8_t[]){0xff}, 1);
    }
}

/* A child is rekeyed only once it sends, as the peer is then known to have it. */
static void send_next_request(struct session *session)
{
    struct ike *ike = session->peer->ike;
    struct sa *sa = session->sa;
    struct child_sa *sender = session->sender;
    if (sa->request || session_rekeying(session) || rekey_ike_awaits_followup(sa))
        return;
    if (child_sa_count(session, CHILD_DELETE_DUE))
        informational_delete_children(sa);
    else if (!child_sa_count(session, CHILD_REKEYED) && state_due(ike, sa->rekey_at))
        rekey_ike_request(sa);
    else if (sender->state == CHILD_INSTALLED && rekey_child_has_room(session) &&
             state_due(ike, sender->rekey_at))
        rekey_child_request(sa, sender);
}

static void tick_session(struct ike_peer_state *peer)
{
    struct ike *ike = peer->ike;
    if (peer->spare && state_due(ike, peer->spare->sender ? peer->spare->spare_until : 0))
        session_end(peer->spare, true, "");
    struct session *session = peer->session;
    if (!session)
        return;
    if (!session->sender) {
        ike->acted = true;
        session_end(session, true, "deleted the tunnel, or did not renew it in time");
        return;
    }
    send_next_request(session);
    tick_liveness(session);
}

/* The SA's state has timed out, or else the peer is not `answering` its request. */
static void expire(struct sa *sa, bool answering)
{
    if (sa->state == SA_ESTABLISHED) {
        session_end(sa->session, answering,
                    answering ? "did not renew the session in time" : "has stopped answering");
    } else if (sa->state == SA_REKEYED && answering) {
        sa_enter(sa, SA_CLOSING, IKE_REQUEST_MS);
    } else {
        if (sa->state == SA_INITIATING || sa->state == SA_INTERMEDIATE_SENT ||
            sa->state == SA_AUTH_SENT)
            initiator_timed_out(sa);
        sa->state = SA_DEAD;
    }
}

static void tick_sa(struct sa *sa)
{
    initiator_tick(sa);
    if (sa->state == SA_CLOSING && !sa->request)
        informational_delete_ike(sa);
    bool answering = exchange_tick(sa);
    if (!answering || state_due(sa->ike, sa->until))
        expire(sa, answering);
}

static void tick_peer(struct ike_peer_state *peer)
{
    child_sa_tick(peer);
    tick_session(peer);
    for (struct sa *sa = TAILQ_FIRST(&peer->sas), *next; sa; sa = next) {
        next = TAILQ_NEXT(sa, link);
        if (sa->state != SA_DEAD)
            tick_sa(sa);
        if (sa->state == SA_DEAD)
            sa_free(sa);
    }
}

/* Only a pass that did nothing has seen every timer as it now stands. */
static int64_t tick_until_idle(struct ike_peer_state *peer)
{
    struct ike *ike = peer->ike;
    for (unsigned pass = 0; pass < PASSES_MAX; pass++) {
        ike->wake = ike->now + SLEEP_MAX_MS;
        ike->acted = false;
        tick_peer(peer);
        if (!ike->acted)
            return ike->wake;
    }
    return ike->now + 1;
}

int64_t timers_run(struct ike *ike)
{
    int64_t wake = ike->now + SLEEP_MAX_MS;
    for (struct sa *sa = TAILQ_FIRST(&ike->half_open), *next; sa; sa = next) {
        next = TAILQ_NEXT(sa, link);
        if (sa->until > ike->now) {
            wake = sa->until;
            break;
        }
        sa_free(sa);
    }
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        if (!ike->peers[i])
            continue;
        wake = state_min(wake, tick_until_idle(ike->peers[i]));
        peer_state_report(ike->peers[i]);
    }
    return wake;
}
