#include "services/mesh/ike/tick.h"

#include "services/mesh/ike/dialler.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/inform.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

#define PASSES_MAX 16
#define SLEEP_MAX_MS (3600 * 1000)

/* The SA's state has had its time, or else the peer is not `answering` its request. */
static void run_out(struct sa *sa, bool answering)
{
    if (sa->state == SA_LIVE) {
        session_end(sa->session, answering,
                    answering ? "did not renew the session in time" : "has stopped answering");
    } else if (sa->state == SA_REPLACED && answering) {
        sa_enter(sa, SA_CLOSING, IKE_REQUEST_MS);
    } else {
        if (sa->state == SA_DIALLING || sa->state == SA_PROVING)
            dialler_give_up(sa);
        sa->state = SA_GONE;
    }
}

static void tend_sa(struct sa *sa)
{
    dialler_tick(sa);
    if (sa->state == SA_CLOSING && !sa->request)
        inform_delete_ike(sa);
    bool answering = exchange_tick(sa);
    if (!answering || state_due(sa->ike, sa->until))
        run_out(sa, answering);
}

static void tend_party(struct party *party)
{
    children_tick(party);
    session_tick(party);
    for (struct sa *sa = TAILQ_FIRST(&party->sas), *next; sa; sa = next) {
        next = TAILQ_NEXT(sa, link);
        if (sa->state != SA_GONE)
            tend_sa(sa);
        if (sa->state == SA_GONE)
            sa_free(sa);
    }
}

/* Only a pass that did nothing has seen every timer as it now stands. */
static int64_t settle(struct party *party)
{
    struct ike *ike = party->ike;
    for (unsigned pass = 0; pass < PASSES_MAX; pass++) {
        ike->wake = ike->now + SLEEP_MAX_MS;
        ike->acted = false;
        tend_party(party);
        if (!ike->acted)
            return ike->wake;
    }
    return ike->now + 1;
}

int64_t tick_all(struct ike *ike)
{
    int64_t wake = ike->now + SLEEP_MAX_MS;
    for (struct sa *sa = TAILQ_FIRST(&ike->strangers), *next; sa; sa = next) {
        next = TAILQ_NEXT(sa, link);
        if (sa->until > ike->now) {
            wake = sa->until;
            break;
        }
        sa_free(sa);
    }
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        if (!ike->parties[i])
            continue;
        wake = state_sooner(wake, settle(ike->parties[i]));
        party_report(ike->parties[i]);
    }
    return wake;
}
