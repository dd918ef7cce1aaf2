#include "services/mesh/ike/dialler.h"

#include <string.h>

#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/keying.h"
#include "services/mesh/ike/narrowing.h"
#include "services/mesh/ike/opening.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

static void complain(struct sa *sa, const char *what)
{
    party_problem(sa->party, "%s %s", address_format(&sa->path.remote).text, what);
}

static int64_t turn_ends(const struct sa *sa)
{
    return sa->request->started + IKE_AUTH_TURN_MS + 2 * sa->round_trip;
}

static bool is_trying(const struct party *party, const struct tunnel_path *path)
{
    const struct sa *sa;
    TAILQ_FOREACH (sa, &party->sas, link)
        if (party_same_remote(&sa->path, path) &&
            (sa->state == SA_DIALLING || sa->state == SA_ANSWERED ||
             (sa->state == SA_PROVING && party->ike->now < turn_ends(sa))))
            return true;
    return false;
}

static bool is_listed(const struct party *party, const struct tunnel_path *path)
{
    for (size_t i = 0; i < party->dialled_count; i++)
        if (party_same_remote(&party->dialled[i], path) &&
            address_equal(&party->dialled[i].local, &path->local))
            return true;
    return false;
}

static struct sa *start(struct party *party, const struct tunnel_path *path, int64_t delay)
{
    struct sa *sa = sa_new(party->ike, party, true, chance_ike_spi(party->ike));
    sa->path = *path;
    sa->start = party->ike->now + delay;
    sa_enter(sa, SA_DIALLING, delay + IKE_DIAL_MS);
    return sa;
}

void dialler_dial(struct party *party, const struct tunnel_path *paths, size_t count)
{
    struct ike *ike = party->ike;
    party->dialled_count = count < IKE_PATHS_MAX ? count : IKE_PATHS_MAX;
    for (size_t i = 0; i < party->dialled_count; i++)
        party->dialled[i] = paths[i];

    struct sa *sa;
    TAILQ_FOREACH (sa, &party->sas, link) {
        if (sa->state == SA_DIALLING && !is_listed(party, &sa->path))
            sa->state = SA_GONE;
        else if (sa->state == SA_DIALLING && sa->request &&
                 sa->request->repeat_at > ike->now + IKE_RETRANSMIT_MS)
            exchange_repeat(sa);
    }
    int64_t delay = 0;
    for (size_t i = 0; i < party->dialled_count; i++) {
        if (is_trying(party, &paths[i]))
            continue;
        start(party, &paths[i], delay);
        delay += IKE_DIAL_STAGGER_MS;
    }
}

void dialler_stop(struct party *party)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &party->sas, link)
        if (sa->state == SA_DIALLING || sa->state == SA_ANSWERED)
            sa->state = SA_GONE;
}

static void ask_init(struct sa *sa)
{
    struct draft draft = {0};
    if (sa->cookie.size) {
        draft_notify(&draft, NOTIFY_COOKIE);
        draft_bytes(&draft, sa->cookie.data, sa->cookie.size);
    }
    proposal_offer(&draft, &sa->ike->taste, PROPOSAL_FIRST_IKE, 0);
    opening_write(&draft, sa, &sa->request->kex);
    struct header header = {.spi_i = sa->spi_i, .exchange = EXCHANGE_INIT, .flags = FLAG_INITIATOR};
    opening_frame(header, &draft, &sa->init_request);
    exchange_ask_init(sa);
}

/* INITIAL_CONTACT has the peer forget its other sessions with us, so none may be on its way. */
static bool is_only_contact(const struct sa *sa)
{
    const struct sa *other;
    TAILQ_FOREACH (other, &sa->party->sas, link)
        if (other->state == SA_LIVE || other->state == SA_PROVING)
            return false;
    TAILQ_FOREACH (other, &sa->ike->strangers, link)
        if (other->state == SA_HALF_OPEN && address_equal(&other->path.remote, &sa->path.remote))
            return false;
    return true;
}

/* IDr lets another member at this address refuse before it touches its own session with us. */
static void ask_auth(struct sa *sa)
{
    struct request *request = sa_begin_request(sa, ASK_AUTH);
    request->spi = chance_child_spi(sa->ike);
    request->local = request->remote = narrowing_everything();
    struct draft draft = {0};
    opening_write_id(&draft, PAYLOAD_IDI, &sa->party->local_id);
    if (is_only_contact(sa))
        draft_notify(&draft, NOTIFY_INITIAL_CONTACT);
    opening_write_id(&draft, PAYLOAD_IDR, &sa->party->remote_id);
    opening_write_proof(&draft, sa);
    children_write_request(&draft, sa, PROPOSAL_FIRST_CHILD);
    sa_enter(sa, SA_PROVING, IKE_AUTH_MS);
    exchange_ask(sa, &draft);
}

/* Anyone can answer on the other paths and then stall, so the wait for them has a limit. */
static int64_t next_turn(const struct sa *waiting)
{
    int64_t when = 0, answered = waiting->until - IKE_AUTH_MS;
    const struct sa *sa;
    TAILQ_FOREACH (sa, &waiting->party->sas, link)
        if (sa->state == SA_PROVING)
            when = state_later(when, turn_ends(sa));
    return state_sooner(when, answered + IKE_AUTH_WAIT_MS);
}

void dialler_tick(struct sa *sa)
{
    if (sa->state == SA_DIALLING && !sa->request && state_due(sa->ike, sa->start)) {
        sa->nonce_i = chance_nonce(sa->ike);
        chance_kex(sa->ike, sa->ike->taste.groups[0], &sa_begin_request(sa, ASK_INIT)->kex);
        ask_init(sa);
    } else if (sa->state == SA_ANSWERED && state_due(sa->ike, next_turn(sa))) {
        ask_auth(sa);
    }
}

void dialler_give_up(struct sa *sa)
{
    struct party *party = sa->party;
    if (party->problem[0] && party->ike->now < party->problem_at + IKE_PROBLEM_MS)
        return;
    party_problem(party,
                  "no answer to the handshake: check the address, and that UDP port %u is open",
                  party->dialled_count ? party->dialled[0].port : sa->path.port);
}

/* True if the response asks for the request again in another form, be it one already sent. */
static bool restart(struct sa *sa, const struct payloads *response)
{
    struct cursor cookie = response->cookie;
    bool regroup = proposal_has_group(&sa->ike->taste, response->wanted_group);
    if (!cookie.next && !regroup)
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
        chance_kex(sa->ike, response->wanted_group, &sa->request->kex);
    }
    sa_enter(sa, SA_DIALLING, IKE_DIAL_MS);
    ask_init(sa);
    return true;
}

/* NULL if the response has given the SA its keys, and else what is wrong with it. */
static const char *accept_init(struct sa *sa, const struct header *header,
                               const struct payloads *response)
{
    if (response->error)
        return party_explain(response->error);
    if (response->unsupported || !header->spi_r || !response->nonce.next ||
        !proposal_check(response, &sa->ike->taste, PROPOSAL_FIRST_IKE, sa->request->kex.group,
                        &sa->suite))
        return party_explain(NOTIFY_INVALID_SYNTAX);
    if (opening_lack(response))
        return opening_lack(response);
    sa->spi_r = header->spi_r;
    sa->nonce_r = nonce_copy(response->nonce);
    if (keying_sa(sa, NULL, &sa->request->kex, response->ke))
        return NULL;
    sa->spi_r = 0;
    return "sent a Diffie-Hellman value that is not valid";
}

/* Anyone could have sent a refusal, so the dial goes on after one (RFC 7296 2.21.1). */
void dialler_take_init(struct sa *sa, const struct header *header, const struct tunnel_path *path)
{
    struct payloads response;
    if (sa->state != SA_DIALLING || !sa->request ||
        ratelimit_take(&sa->answer_allowance, IKE_ANSWER_RATE, sa->ike->now) > 0)
        return;
    if (!payloads_read(header->first, header->body, &response)) {
        sa->ike->counters.malformed++;
        return;
    }
    if (restart(sa, &response))
        return;
    const char *fault = accept_init(sa, header, &response);
    if (fault) {
        complain(sa, fault);
        return;
    }
    opening_keep(header, &sa->init_response);
    sa->fragments = response.fragmentation;
    if (party_same_remote(path, &sa->path))
        sa->path.local = path->local;
    sa_free_request(exchange_finish(sa));
    sa_enter(sa, SA_ANSWERED, IKE_AUTH_MS);
}

static bool believe(struct sa *sa, const struct payloads *response)
{
    if (!response->idr.next || !ident_matches(&sa->party->remote_id, response->idr)) {
        party_problem(sa->party, "%s answered with an unknown identity, \"%s\"",
                      address_format(&sa->path.remote).text,
                      response->idr.next ? ident_format(response->idr).text : "");
        return false;
    }
    if (opening_check_proof(sa, sa->party, &sa->init_response, response))
        return true;
    complain(sa, "signed with another key than the one on record for this peer");
    return false;
}

/* After a cookie, the responder may have taken an earlier form of the request than the one that was
 * signed. Knowing the round trip, a second try sends no needless copy to race with. */
static void take_refusal(struct sa *sa, uint16_t error)
{
    sa->state = SA_GONE;
    if (error != NOTIFY_AUTHENTICATION_FAILED || !sa->cookie.size || sa->second_try) {
        complain(sa, party_explain(error ? error : NOTIFY_INVALID_SYNTAX));
    } else if (!party_is_up(sa->party)) {
        struct sa *next = start(sa->party, &sa->path, 0);
        next->round_trip = sa->round_trip;
        next->second_try = true;
    }
}

void dialler_take_auth(struct sa *sa, const struct tunnel_path *path, const struct request *request,
                       const struct payloads *response)
{
    if (!response->auth.next) {
        take_refusal(sa, response->error);
        return;
    }
    struct terms terms;
    sa_enter(sa, SA_CLOSING, IKE_AUTH_MS);
    if (!believe(sa, response)) {
        sa->auth = SA_AUTH_FAILED;
        sa->ike->counters.refused++;
        return;
    }
    sa->auth = SA_AUTH_VERIFIED;
    sa->path = *path;
    if (!response->error &&
        children_read_response(sa->ike, request, response, PROPOSAL_FIRST_CHILD, &terms)) {
        terms.nonce_i = nonce_bytes(&sa->nonce_i);
        terms.nonce_r = nonce_bytes(&sa->nonce_r);
        session_begin(sa, &terms, false);
    } else {
        complain(sa, party_explain(response->error ? response->error : NOTIFY_INVALID_SYNTAX));
    }
}
