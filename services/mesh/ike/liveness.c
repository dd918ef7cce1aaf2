#include "services/mesh/ike/liveness.h"

#include "services/mesh/ike/dialler.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"

void liveness_heard(struct session *session, int64_t when)
{
    if (when <= session->heard)
        return;
    session->heard = when;
    if (session->silent && session == session->party->session)
        dialler_stop(session->party);
    session->silent = false;
}

static int64_t on_grid(int64_t time, int64_t grid)
{
    return (time + grid - 1) / grid * grid;
}

static void check_when_quiet(struct session *session)
{
    struct ike *ike = session->party->ike;
    int64_t quiet_at = on_grid(session->heard + IKE_QUIET_MS, IKE_BUSY_GRID_MS);
    bool sent = session->party->sent > session->heard;
    if (state_due(ike, sent ? quiet_at : on_grid(session->heard + IKE_IDLE_MS, IKE_IDLE_GRID_MS))) {
        sa_begin_request(session->sa, ASK_LIVENESS);
        exchange_ask(session->sa, &(struct draft){0});
    } else if (!sent) {
        /* Nobody tells us when the dataplane next sends, so we look again. */
        state_due(ike, quiet_at > ike->now ? quiet_at : on_grid(ike->now + 1, IKE_IDLE_GRID_MS));
    }
}

/* Any request serves as a check. */
static void await_answer(struct session *session)
{
    struct sa *sa = session->sa;
    int64_t asked = state_later(sa->request->started, session->heard + IKE_QUIET_MS);
    if (session->silent) {
        state_due(sa->ike, on_grid(sa->ike->now + 1, IKE_IDLE_GRID_MS));
    } else if (state_due(sa->ike, asked + IKE_OVERDUE_MS + 2 * sa->round_trip)) {
        session->silent = true;
        party_problem(session->party, "the peer has stopped answering");
    }
}

void liveness_tick(struct session *session)
{
    struct ike *ike = session->party->ike;
    if (session->sa->request)
        await_answer(session);
    else
        check_when_quiet(session);
    int64_t last = state_later(session->spoke, session->party->sent);
    if (state_due(ike, on_grid(last + IKE_KEEPALIVE_MS, IKE_IDLE_GRID_MS))) {
        session->spoke = ike->now;
        ike->hooks.send(ike->hooks.context, &session->path, (const uint8_t[]){0xff}, 1);
    }
}
