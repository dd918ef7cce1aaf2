#include "services/mesh/ike/session.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/dialler.h"
#include "services/mesh/ike/inform.h"
#include "services/mesh/ike/liveness.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/renewal.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/succession.h"

void session_lead(struct sa *sa)
{
    struct session *session = sa->session;
    session->sa = sa;
    session->ike_group = sa->suite.group;
    sa->state = SA_LIVE;
    sa->rekey_at = chance_rekey_time(sa->ike, sa->ike->ike_ms);
    sa->until = chance_end_time(sa->ike, sa->ike->ike_ms);
    if (session == sa->party->session)
        proposal_name(&sa->suite, sa->party->suite, sizeof sa->party->suite);
}

static void take_over(struct session *session)
{
    struct party *party = session->party;
    party->session = session;
    party->changed = true;
    party->status.sessions++;
    party->status.since = party->ike->now;
    party->status.path = (struct tunnel_path){0};
    proposal_name(&session->sa->suite, party->suite, sizeof party->suite);
    party_move(party, session, &session->path);
    if (session->sender)
        children_use(session->sender);
}

static void release_sas(struct session *session, bool tell)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &session->party->sas, link) {
        if (sa->session != session)
            continue;
        sa->session = NULL;
        sa->path = session->path;
        if (sa->state == SA_LIVE || sa->state == SA_REPLACED)
            sa_enter(sa, tell ? SA_CLOSING : SA_GONE, IKE_REQUEST_MS);
    }
}

void session_end(struct session *session, bool tell, const char *why)
{
    struct party *party = session->party;
    release_sas(session, tell);
    session->sender = NULL;
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
        if (party->children[i].session == session)
            children_retire(&party->children[i]);

    if (session == party->spare) {
        party->spare = NULL;
    } else if (session == party->session && party->spare) {
        take_over(party->spare);
        party->spare = NULL;
    } else if (session == party->session) {
        party->session = NULL;
        children_remove_all(party);
        party_problem(party, "the peer %s", why);
    }
    free(session);
}

static bool wins_tie(const struct session *session, const struct session *other)
{
    if (session->dialled == other->dialled)
        return session->first_spi < other->first_spi;
    return session->dialled == party_we_choose(session->party);
}

/* An INITIAL_CONTACT from a dial that crossed was sent before the other session began. */
static void settle(struct session *new, struct session *old, bool initial_contact)
{
    struct party *party = new->party;
    bool crossed = new->sa->serial < old->serial && !old->silent;
    struct session *loser = crossed && wins_tie(old, new) ? new : old;
    party->ike->dial_collisions += crossed;
    if (loser == old)
        take_over(new);
    party->spare = loser;
    loser->spare_until = party->ike->now + IKE_SPARE_MS;
    if (initial_contact && !crossed)
        session_end(loser, false, "");
    else if (party_we_choose(party))
        session_end(loser, true, "");
}

void session_begin(struct sa *sa, const struct terms *terms, bool initial_contact)
{
    struct party *party = sa->party;
    struct session *session = memory_zeroed(sizeof *session);
    *session = (struct session){.party = party,
                                .serial = ++sa->ike->serial,
                                .dialled = sa->initiator,
                                .first_spi = sa->spi_i,
                                .path = sa->path,
                                .heard = sa->ike->now,
                                .spoke = sa->ike->now,
                                .child_group = sa->suite.group};
    sa->session = session;
    session_lead(sa);
    buffer_free(&sa->init_request);
    buffer_free(&sa->init_response);
    dialler_stop(party);
    if (party->spare)
        session_end(party->spare, true, "");
    children_use(children_add(sa, terms));
    if (party->session)
        settle(session, party->session, initial_contact);
    else
        take_over(session);
}

struct sa *session_rekeying(const struct session *session)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &session->party->sas, link)
        if (sa->session == session && sa_asks(sa, ASK_REKEY_IKE) &&
            (sa->state == SA_LIVE || sa->state == SA_REPLACED))
            return sa;
    return NULL;
}

/* A child is rekeyed only once it sends, as the peer is then known to have it. */
static void ask_next(struct session *session)
{
    struct ike *ike = session->party->ike;
    struct sa *sa = session->sa;
    struct child *sender = session->sender;
    if (sa->request || session_rekeying(session))
        return;
    if (children_count(session, CHILD_DOOMED))
        inform_delete_children(sa);
    else if (!children_count(session, CHILD_REPLACED) && state_due(ike, sa->rekey_at))
        succession_ask(sa);
    else if (sender->state == CHILD_LIVE && renewal_has_room(session) &&
             state_due(ike, sender->rekey_at))
        renewal_ask(sa, sender);
}

void session_tick(struct party *party)
{
    struct ike *ike = party->ike;
    if (party->spare && state_due(ike, party->spare->sender ? party->spare->spare_until : 0))
        session_end(party->spare, true, "");
    struct session *session = party->session;
    if (!session)
        return;
    if (!session->sender) {
        ike->acted = true;
        session_end(session, true, "deleted the tunnel, or did not renew it in time");
        return;
    }
    ask_next(session);
    liveness_tick(session);
}
