#include "services/mesh/ike/session.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"

static void report_suite(struct ike_peer_state *peer, const struct proposal *suite)
{
    proposal_name(suite, peer->suite, sizeof peer->suite);
    peer->status.key_exchange = proposal_key_exchange(suite);
}

void session_set_sa(struct sa *sa)
{
    struct session *session = sa->session;
    session->sa = sa;
    session->ike_group = sa->suite.group;
    sa->state = SA_ESTABLISHED;
    sa->rekey_at = random_rekey_time(sa->ike, sa->ike->ike_ms);
    sa->until = state_expiry_time(sa->ike, sa->ike->ike_ms);
    if (session == sa->peer->session)
        report_suite(sa->peer, &sa->suite);
}

static void make_current(struct session *session)
{
    struct ike_peer_state *peer = session->peer;
    peer->session = session;
    peer->changed = true;
    peer->status.sessions++;
    peer->status.since = peer->ike->now;
    peer->status.path = (struct tunnel_path){0};
    report_suite(peer, &session->sa->suite);
    peer_state_set_path(peer, session, &session->path);
    if (session->sender)
        child_sa_use(session->sender);
}

static void release_sas(struct session *session, bool notify)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &session->peer->sas, link) {
        if (sa->session != session)
            continue;
        sa->session = NULL;
        sa->path = session->path;
        if (sa->state == SA_ESTABLISHED || sa->state == SA_REKEYED)
            sa_enter(sa, notify ? SA_CLOSING : SA_DEAD, IKE_REQUEST_MS);
    }
}

void session_end(struct session *session, bool notify, const char *why)
{
    struct ike_peer_state *peer = session->peer;
    release_sas(session, notify);
    session->sender = NULL;
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
        if (peer->children[i].session == session)
            child_sa_deleted(&peer->children[i]);

    if (session == peer->spare) {
        peer->spare = NULL;
    } else if (session == peer->session && peer->spare) {
        make_current(peer->spare);
        peer->spare = NULL;
    } else if (session == peer->session) {
        peer->session = NULL;
        child_sa_remove_all(peer);
        peer_state_set_problem(peer, session->silent ? CAUSE_TIMED_OUT : CAUSE_CLOSED,
                               "the peer %s", why);
    }
    free(session);
}

static bool wins_tie(const struct session *session, const struct session *other)
{
    if (session->initiated == other->initiated)
        return session->first_spi < other->first_spi;
    return session->initiated == peer_state_we_choose(session->peer);
}

/* If the handshakes overlapped, an INITIAL_CONTACT is older than the other session, and is
 * ignored. */
static void choose_session(struct session *new, struct session *old, bool initial_contact)
{
    struct ike_peer_state *peer = new->peer;
    bool overlapped = new->sa->serial < old->serial && !old->silent;
    struct session *loser = overlapped && wins_tie(old, new) ? new : old;
    peer->ike->init_collisions += overlapped;
    if (loser == old)
        make_current(new);
    peer->spare = loser;
    loser->spare_until = peer->ike->now + IKE_SPARE_MS;
    if (initial_contact && !overlapped)
        session_end(loser, false, "");
    else if (peer_state_we_choose(peer))
        session_end(loser, true, "");
}

void session_begin(struct sa *sa, const struct child_sa_params *params, bool initial_contact)
{
    struct ike_peer_state *peer = sa->peer;
    struct session *session = memory_zeroed(sizeof *session);
    *session = (struct session){.peer = peer,
                                .serial = ++sa->ike->serial,
                                .initiated = sa->initiator,
                                .first_spi = sa->spi_i,
                                .path = sa->path,
                                .heard = sa->ike->now,
                                .last_sent = sa->ike->now,
                                .child_group = sa->suite.group};
    sa->session = session;
    session_set_sa(sa);
    buffer_free(&sa->init_request);
    buffer_free(&sa->init_response);
    sa_cancel_attempts(peer);
    if (peer->spare)
        session_end(peer->spare, true, "");
    child_sa_use(child_sa_add(sa, params));
    if (peer->session)
        choose_session(session, peer->session, initial_contact);
    else
        make_current(session);
}

struct sa *session_rekeying(const struct session *session)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &session->peer->sas, link)
        if (sa->session == session && sa_is_rekeying(sa) &&
            (sa->state == SA_ESTABLISHED || sa->state == SA_REKEYED))
            return sa;
    return NULL;
}

void session_heard(struct session *session, int64_t when)
{
    if (when <= session->heard)
        return;
    session->heard = when;
    if (session->silent && session == session->peer->session)
        sa_cancel_attempts(session->peer);
    session->silent = false;
}
