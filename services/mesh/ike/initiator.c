#include "services/mesh/ike/initiator.h"

#include <string.h>

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/hybrid.h"
#include "services/mesh/ike/init_auth.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"
#include "services/mesh/ike/traffic_selectors.h"

static void report_problem(struct sa *sa, enum cause cause, const char *what)
{
    peer_state_set_problem(sa->peer, cause, "%s %s", address_format(&sa->path.remote).text, what);
}

static int64_t auth_overdue_at(const struct sa *sa)
{
    return sa->request->started + IKE_AUTH_OVERDUE_MS + 2 * sa->round_trip;
}

static bool is_trying(const struct ike_peer_state *peer, const struct tunnel_path *path)
{
    const struct sa *sa;
    TAILQ_FOREACH (sa, &peer->sas, link)
        if (peer_state_same_remote(&sa->path, path) &&
            (sa->state == SA_INITIATING || sa->state == SA_AUTH_QUEUED ||
             ((sa->state == SA_INTERMEDIATE_SENT || sa->state == SA_AUTH_SENT) &&
              peer->ike->now < auth_overdue_at(sa))))
            return true;
    return false;
}

static bool is_listed(const struct ike_peer_state *peer, const struct tunnel_path *path)
{
    for (size_t i = 0; i < peer->path_count; i++)
        if (peer_state_same_remote(&peer->paths[i], path) &&
            address_equal(&peer->paths[i].local, &path->local))
            return true;
    return false;
}

static struct sa *new_attempt(struct ike_peer_state *peer, const struct tunnel_path *path,
                              int64_t delay)
{
    struct sa *sa = sa_new(peer->ike, peer, true, random_ike_spi(peer->ike));
    sa->path = *path;
    sa->start = peer->ike->now + delay;
    sa_enter(sa, SA_INITIATING, delay + IKE_INIT_MS);
    return sa;
}

void initiator_start(struct ike_peer_state *peer, const struct tunnel_path *paths, size_t count)
{
    struct ike *ike = peer->ike;
    peer->path_count = count < IKE_PATHS_MAX ? count : IKE_PATHS_MAX;
    for (size_t i = 0; i < peer->path_count; i++)
        peer->paths[i] = paths[i];

    struct sa *sa;
    TAILQ_FOREACH (sa, &peer->sas, link) {
        if (sa->state == SA_INITIATING && !is_listed(peer, &sa->path))
            sa->state = SA_DEAD;
        else if (sa->state == SA_INITIATING && sa->request &&
                 sa->request->retransmit_at > ike->now + IKE_RETRANSMIT_MS)
            exchange_retransmit(sa);
    }
    int64_t delay = 0;
    for (size_t i = 0; i < peer->path_count; i++) {
        if (is_trying(peer, &paths[i]))
            continue;
        new_attempt(peer, &paths[i], delay);
        delay += IKE_PATH_STAGGER_MS;
    }
}

static void send_init(struct sa *sa)
{
    struct payload_writer writer = {0};
    if (sa->cookie.size) {
        payloads_add_notify(&writer, NOTIFY_COOKIE);
        payloads_add_bytes(&writer, sa->cookie.data, sa->cookie.size);
    }
    proposal_offer(&writer, &sa->ike->algorithms, PROPOSAL_INITIAL_IKE, 0);
    init_auth_write_init(&writer, sa, &sa->request->kex);
    struct header header = {.spi_i = sa->spi_i, .exchange = EXCHANGE_INIT, .flags = FLAG_INITIATOR};
    init_auth_build_datagram(header, &writer, &sa->init_request);
    exchange_request_init(sa);
}

/* INITIAL_CONTACT makes the peer drop its other sessions with us, so none may be in progress. */
static bool is_only_contact(const struct sa *sa)
{
    const struct sa *other;
    TAILQ_FOREACH (other, &sa->peer->sas, link)
        if (other->state == SA_ESTABLISHED || other->state == SA_AUTH_SENT)
            return false;
    TAILQ_FOREACH (other, &sa->ike->half_open, link)
        if (other->state == SA_HALF_OPEN && address_equal(&other->path.remote, &sa->path.remote))
            return false;
    return true;
}

/* With IDr, another node at this address can refuse without replacing its own session with us. */
static void send_auth(struct sa *sa)
{
    struct request *request = sa_begin_request(sa, REQUEST_AUTH);
    request->spi = random_child_spi(sa->ike);
    request->local = request->remote = traffic_selectors_all();
    struct payload_writer writer = {0};
    init_auth_write_id(&writer, PAYLOAD_IDI, &sa->peer->local_id);
    if (is_only_contact(sa))
        payloads_add_notify(&writer, NOTIFY_INITIAL_CONTACT);
    init_auth_write_id(&writer, PAYLOAD_IDR, &sa->peer->remote_id);
    init_auth_sign(&writer, sa);
    child_sa_write_request(&writer, sa, PROPOSAL_INITIAL_CHILD);
    sa_enter(sa, SA_AUTH_SENT, IKE_AUTH_MS);
    exchange_request(sa, &writer);
}

/* Anyone can answer on the other paths and then stall, so the wait for them has a limit. */
static int64_t auth_due_at(const struct sa *waiting)
{
    int64_t when = 0, answered = waiting->until - IKE_AUTH_MS;
    const struct sa *sa;
    TAILQ_FOREACH (sa, &waiting->peer->sas, link)
        if (sa->state == SA_AUTH_SENT)
            when = state_max(when, auth_overdue_at(sa));
    return state_min(when, answered + IKE_AUTH_WAIT_MS);
}

void initiator_tick(struct sa *sa)
{
    if (sa->state == SA_INITIATING && !sa->request && state_due(sa->ike, sa->start)) {
        sa->nonce_i = random_nonce(sa->ike);
        random_kex(sa->ike, sa->ike->algorithms.groups[0],
                   &sa_begin_request(sa, REQUEST_INIT)->kex);
        send_init(sa);
    } else if (sa->state == SA_AUTH_QUEUED && state_due(sa->ike, auth_due_at(sa))) {
        send_auth(sa);
    }
}

void initiator_timed_out(struct sa *sa)
{
    struct ike_peer_state *peer = sa->peer;
    if (peer->problem[0] && peer->ike->now < peer->problem_at + IKE_PROBLEM_MS)
        return;
    peer_state_set_problem(
        peer, CAUSE_TIMED_OUT,
        "no answer to the handshake: check the address, and that UDP port %u is open",
        peer->path_count ? peer->paths[0].port : sa->path.port);
}

/* True if the response asks for a cookie or another group, even one that was already sent. */
static bool restart(struct sa *sa, const struct payloads *response)
{
    struct cursor cookie = response->cookie;
    bool other_group = proposal_has_group(&sa->ike->algorithms, response->wanted_group);
    if (!cookie.next && !other_group)
        return false;
    bool fresh = cookie.next ? cookie.left != sa->cookie.size ||
                                   memcmp(cookie.next, sa->cookie.data, cookie.left) != 0
                             : response->wanted_group != sa->request->kex.group;
    if (!fresh || sa->restarts == IKE_RESTARTS_MAX)
        return true;
    sa->restarts++;
    if (cookie.next) {
        sa->cookie.size = 0;
        buffer_add(&sa->cookie, cookie.next, cookie.left);
    } else {
        random_kex(sa->ike, response->wanted_group, &sa->request->kex);
    }
    sa_enter(sa, SA_INITIATING, IKE_INIT_MS);
    send_init(sa);
    return true;
}

/* NULL if the response has given the SA its keys, and else what is wrong with it. */
static const char *accept_init(struct sa *sa, const struct header *header,
                               const struct payloads *response)
{
    if (response->error)
        return peer_state_explain(response->error);
    if (response->unsupported || !header->spi_r || !response->nonce.next ||
        !proposal_check(response, &sa->ike->algorithms, PROPOSAL_INITIAL_IKE,
                        sa->request->kex.group, &sa->suite))
        return peer_state_explain(NOTIFY_INVALID_SYNTAX);
    if (init_auth_missing_feature(response))
        return init_auth_missing_feature(response);
    sa->spi_r = header->spi_r;
    sa->nonce_r = nonce_copy(response->nonce);
    if (sa_derive_keys(sa, &sa->request->kex, response->ke))
        return NULL;
    sa->spi_r = 0;
    return "sent a Diffie-Hellman value that is not valid";
}

/* Anyone could have sent an error, so the attempt goes on after one (RFC 7296 2.21.1). */
void initiator_handle_init(struct sa *sa, const struct header *header,
                           const struct tunnel_path *path)
{
    struct payloads response;
    if (sa->state != SA_INITIATING || !sa->request ||
        !state_allows(sa->ike, &sa->init_response_limit, IKE_ANSWER_RATE))
        return;
    if (!payloads_read(header->first, header->body, &response)) {
        sa->ike->counters.malformed++;
        return;
    }
    if (restart(sa, &response))
        return;
    const char *fault = accept_init(sa, header, &response);
    if (fault) {
        report_problem(sa, CAUSE_PROTOCOL, fault);
        return;
    }
    init_auth_copy_datagram(header, &sa->init_response);
    sa->fragments = response.fragmentation;
    if (peer_state_same_remote(path, &sa->path))
        sa->path.local = path->local;
    sa_free_request(exchange_finish(sa));
    sa_enter(sa, sa->suite.kem_type ? SA_INTERMEDIATE_SENT : SA_AUTH_QUEUED, IKE_AUTH_MS);
    if (sa->suite.kem_type)
        hybrid_request(sa);
}

/* No failure leads to a try without ML-KEM, since anyone on the path could cause one. */
void initiator_handle_intermediate(struct sa *sa, const struct header *header,
                                   const struct sk_payload *message,
                                   const struct payloads *response)
{
    if (hybrid_finish(sa, header, message, response)) {
        sa_enter(sa, SA_AUTH_QUEUED, IKE_AUTH_MS);
        return;
    }
    sa->state = SA_DEAD;
    report_problem(sa, CAUSE_PROTOCOL, peer_state_explain(response ? response->error : 0));
}

static bool verify_responder(struct sa *sa, const struct payloads *response)
{
    if (!response->idr.next || !ident_matches(&sa->peer->remote_id, response->idr)) {
        peer_state_set_problem(sa->peer, CAUSE_UNTRUSTED,
                               "%s answered with an unknown identity, \"%s\"",
                               address_format(&sa->path.remote).text,
                               response->idr.next ? ident_format(response->idr).text : "");
        return false;
    }
    if (init_auth_verify(sa, sa->peer, &sa->init_response, response))
        return true;
    report_problem(sa, CAUSE_UNTRUSTED,
                   "signed with another key than the one on record for this peer");
    return false;
}

/* After a cookie, the responder may hold an earlier IKE_SA_INIT request than the one that we
 * signed. A second try knows the round trip, so it sends no early retransmission to race with. */
static void handle_auth_error(struct sa *sa, uint16_t error)
{
    sa->state = SA_DEAD;
    if (error != NOTIFY_AUTHENTICATION_FAILED || !sa->cookie.size || sa->second_try) {
        report_problem(sa, peer_state_cause(error), peer_state_explain(error));
    } else if (!peer_state_is_up(sa->peer)) {
        struct sa *next = new_attempt(sa->peer, &sa->path, 0);
        next->round_trip = sa->round_trip;
        next->second_try = true;
    }
}

void initiator_handle_auth(struct sa *sa, const struct tunnel_path *path,
                           const struct request *request, const struct payloads *response)
{
    if (!response->auth.next) {
        handle_auth_error(sa, response->error);
        return;
    }
    struct child_sa_params params;
    sa_enter(sa, SA_CLOSING, IKE_AUTH_MS);
    if (!verify_responder(sa, response)) {
        sa->auth = AUTH_REJECTED;
        sa->ike->counters.refused++;
        return;
    }
    sa->auth = AUTH_VERIFIED;
    sa->path = *path;
    if (!response->error &&
        child_sa_read_response(sa->ike, request, response, PROPOSAL_INITIAL_CHILD, &params)) {
        params.nonce_i = nonce_bytes(&sa->nonce_i);
        params.nonce_r = nonce_bytes(&sa->nonce_r);
        session_begin(sa, &params, false);
    } else {
        report_problem(sa, CAUSE_PROTOCOL, peer_state_explain(response->error));
    }
}
