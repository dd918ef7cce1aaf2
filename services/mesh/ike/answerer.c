#include "services/mesh/ike/answerer.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "services/mesh/ike/chance.h"
#include "services/mesh/ike/doorman.h"
#include "services/mesh/ike/keying.h"
#include "services/mesh/ike/opening.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

static void send_stateless(struct ike *ike, struct header header, const struct tunnel_path *path,
                           const struct draft *draft)
{
    struct buffer datagram = {0};
    header.flags = FLAG_RESPONSE | (~header.flags & FLAG_INITIATOR);
    opening_frame(header, draft, &datagram);
    ike->hooks.send(ike->hooks.context, path, datagram.data, datagram.size);
    buffer_free(&datagram);
}

void answerer_refuse_version(struct ike *ike, const struct header *header,
                             const struct tunnel_path *path)
{
    if (!doorman_may_answer(ike, path, false))
        return;
    struct draft draft = {0};
    draft_notify(&draft, NOTIFY_INVALID_MAJOR_VERSION);
    send_stateless(ike, *header, path, &draft);
}

/* The whole message is compared, as two callers behind one NAT may pick one SPI (2.1). */
static bool answer_again(struct ike *ike, const struct header *header,
                         const struct tunnel_path *path)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &ike->strangers, link) {
        if (sa->spi_i != header->spi_i ||
            sa->init_request.size != MARKER_SIZE + header->whole.left ||
            memcmp(sa->init_request.data + MARKER_SIZE, header->whole.next, header->whole.left) !=
                0)
            continue;
        if (sa->state == SA_HALF_OPEN && sa_may_repeat(sa, path) &&
            doorman_may_answer(ike, path, true))
            ike->hooks.send(ike->hooks.context, path, sa->init_response.data,
                            sa->init_response.size);
        return true;
    }
    return false;
}

static bool is_opened_by(const struct sa *sa, const struct header *header, struct cursor nonce)
{
    return sa->spi_i == header->spi_i && !sa->initiator && sa->nonce_i.size == nonce.left &&
           !memcmp(sa->nonce_i.bytes, nonce.next, nonce.left);
}

/* A copy that comes after its IKE_AUTH is ignored (2.1). */
static bool is_late(const struct ike *ike, const struct header *header,
                    const struct payloads *request)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        const struct sa *sa;
        if (!ike->parties[i])
            continue;
        TAILQ_FOREACH (sa, &ike->parties[i]->sas, link)
            if (is_opened_by(sa, header, request->nonce))
                return true;
    }
    return false;
}

static void open_half(struct ike *ike, const struct header *header, const struct tunnel_path *path,
                      const struct payloads *request, const struct proposal *suite)
{
    if (ike->counters.half_open >= IKE_HALF_OPEN_MAX)
        sa_free(TAILQ_FIRST(&ike->strangers));
    struct sa *sa = sa_new(ike, NULL, false, chance_ike_spi(ike));
    sa_enter(sa, SA_HALF_OPEN, IKE_AUTH_MS);
    sa->spi_i = header->spi_i;
    sa->path = *path;
    sa->suite = *suite;
    sa->fragments = request->fragmentation;
    sa->nonce_i = nonce_copy(request->nonce);
    sa->nonce_r = chance_nonce(ike);
    sa->answered = 1;

    struct kex kex;
    chance_kex(ike, suite->group, &kex);
    bool agreed = keying_sa(sa, NULL, &kex, request->ke);
    OPENSSL_cleanse(kex.secret, sizeof kex.secret);
    if (!agreed) {
        ike->counters.malformed++;
        sa_free(sa);
        return;
    }
    opening_keep(header, &sa->init_request);
    struct draft draft = {0};
    proposal_answer(&draft, suite, 0);
    opening_write(&draft, sa, &kex);
    struct header answer = {
        .spi_i = sa->spi_i, .spi_r = sa->spi_r, .exchange = EXCHANGE_INIT, .flags = FLAG_RESPONSE};
    opening_frame(answer, &draft, &sa->init_response);
    ike->hooks.send(ike->hooks.context, path, sa->init_response.data, sa->init_response.size);
}

static void refuse_init(struct ike *ike, const struct header *header,
                        const struct tunnel_path *path, const struct payloads *request,
                        uint16_t error, const struct proposal *suite)
{
    if (!doorman_may_answer(ike, path, error == NOTIFY_INVALID_KE_PAYLOAD))
        return;
    struct draft draft = {0};
    proposal_refuse(&draft, error, suite);
    if (request->unsupported)
        draft_number(&draft, request->unsupported, 1);
    if (error == NOTIFY_NO_PROPOSAL_CHOSEN)
        party_refused(ike, party_at(ike, path), path,
                      suite->cipher ? opening_lack(request) : party_explain(error));
    send_stateless(ike, *header, path, &draft);
}

static void ask_cookie(struct ike *ike, const struct header *header, const struct tunnel_path *path,
                       const struct payloads *request)
{
    if (!doorman_may_answer(ike, path, true))
        return;
    struct draft draft = {0};
    doorman_write_cookie(ike, 0, path, header, request, &draft);
    ike->counters.cookies++;
    send_stateless(ike, *header, path, &draft);
}

/* 0, or the error. INVALID_SYNTAX is never sent unprotected (3.10.1). */
static uint16_t read_init(const struct ike *ike, const struct header *header,
                          struct payloads *request, struct proposal *suite)
{
    if (header->whole.left > IKE_INIT_SIZE_MAX ||
        !payloads_read(header->first, header->body, request))
        return NOTIFY_INVALID_SYNTAX;
    if (request->unsupported)
        return NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD;
    if (!request->sa.next || !request->ke.next || !request->nonce.next)
        return NOTIFY_INVALID_SYNTAX;
    uint16_t error = proposal_choose(request, &ike->taste, PROPOSAL_FIRST_IKE, suite);
    return !error && opening_lack(request) ? NOTIFY_NO_PROPOSAL_CHOSEN : error;
}

void answerer_take_init(struct ike *ike, const struct header *header,
                        const struct tunnel_path *path)
{
    struct payloads request;
    struct proposal suite = {0};
    uint16_t error = read_init(ike, header, &request, &suite);
    if (error == NOTIFY_INVALID_SYNTAX) {
        ike->counters.malformed++;
    } else if (error) {
        refuse_init(ike, header, path, &request, error, &suite);
    } else if (!answer_again(ike, header, path) && !is_late(ike, header, &request)) {
        enum doorman_verdict verdict = doorman_judge(ike, path, header, &request);
        if (verdict == DOORMAN_ADMIT)
            open_half(ike, header, path, &request, &suite);
        else if (verdict == DOORMAN_ASK_COOKIE)
            ask_cookie(ike, header, path, &request);
        else
            ike->counters.refused++;
    }
}

static bool asks_for_us(const struct party *party, const struct payloads *request)
{
    return !request->idr.next || ident_matches(&party->local_id, request->idr);
}

/* `claimed` is the party whose identity the caller gave, or NULL. */
static void note_refusal(struct sa *sa, struct party *claimed, const struct payloads *request)
{
    char why[PROBLEM_SIZE] = "signed with another key than the one on record for its identity";
    if (!claimed)
        snprintf(why, sizeof why, "gave an unknown identity, \"%s\"",
                 ident_format(request->idi).text);
    else if (!asks_for_us(claimed, request))
        snprintf(why, sizeof why, "asked for \"%s\", which is not this node's identity",
                 ident_format(request->idr).text);
    party_refused(sa->ike, claimed ? claimed : party_at(sa->ike, &sa->path), &sa->path, why);
}

/* Peers may share an identity; the key tells them apart. */
static struct party *find_signer(const struct sa *sa, const struct buffer *init,
                                 const struct payloads *request, struct party **claimed)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct party *party = sa->ike->parties[i];
        if (!party || !ident_matches(&party->remote_id, request->idi))
            continue;
        if (asks_for_us(party, request) && opening_check_proof(sa, party, init, request))
            return party;
        *claimed = party;
    }
    return NULL;
}

/* The SA's first request as the caller sends it again for a cookie of ours: that in front, in place
 * of any other, and the rest unchanged (2.6). The result is to be freed. */
static struct buffer with_cookie(struct sa *sa, unsigned age)
{
    struct header header;
    struct payloads request;
    payloads_read_header(cursor_over(sa->init_request.data, sa->init_request.size), &header);
    payloads_read(header.first, header.body, &request);
    struct cursor rest = header.body;
    uint8_t type = header.first;
    if (request.cookie.next && type == PAYLOAD_NOTIFY) {
        type = cursor_number(&rest, 1);
        cursor_take(&rest, (cursor_number(&rest, 3) & 0xffff) - 4);
    }
    struct draft draft = {0};
    doorman_write_cookie(sa->ike, age, &sa->path, &header, &request, &draft);
    draft_chain(&draft, type, rest.next, rest.left);
    struct buffer datagram = {0};
    opening_frame(header, &draft, &datagram);
    return datagram;
}

/* A caller signs the last form of its request (2.15). If one copy drew a cookie while another was
 * on its way to be admitted, that is a later form than this SA holds. */
static struct party *identify(struct sa *sa, const struct payloads *request)
{
    struct party *claimed = NULL, *party = find_signer(sa, &sa->init_request, request, &claimed);
    bool may_have_raced = claimed && sa->ike->counters.cookies;
    for (unsigned age = 0; !party && may_have_raced && age < DOORMAN_COOKIE_AGES; age++) {
        struct buffer later = with_cookie(sa, age);
        party = find_signer(sa, &later, request, &claimed);
        buffer_free(&later);
    }
    if (!party)
        note_refusal(sa, claimed, request);
    return party;
}

void answerer_take_auth(struct sa *sa, const struct payloads *request, struct draft *response)
{
    struct party *party = request->idi.next ? identify(sa, request) : NULL;
    if (!party) {
        draft_notify(response,
                     request->idi.next ? NOTIFY_AUTHENTICATION_FAILED : NOTIFY_INVALID_SYNTAX);
        sa->state = SA_CLOSED;
        return;
    }
    sa->auth = SA_AUTH_VERIFIED;
    sa_adopt(sa, party);
    sa->round_trip = state_sooner(sa->ike->now - sa->start, IKE_RETRANSMIT_MS);
    opening_write_id(response, PAYLOAD_IDR, &party->local_id);
    opening_write_proof(response, sa);

    struct terms terms;
    uint16_t error = children_read_request(sa->ike, request, PROPOSAL_FIRST_CHILD, &terms);
    if (!error && !party_may_begin(party))
        error = NOTIFY_TEMPORARY_FAILURE;
    if (error) {
        draft_notify(response, error);
        party_refused(sa->ike, party, &sa->path,
                      error == NOTIFY_TEMPORARY_FAILURE ? "starts sessions too often"
                                                        : party_explain(error));
        sa_enter(sa, SA_CLOSING, IKE_AUTH_MS);
        return;
    }
    proposal_answer(response, &terms.proposal, terms.spi_in);
    children_write_selectors(response, &terms);
    terms.nonce_i = nonce_bytes(&sa->nonce_i);
    terms.nonce_r = nonce_bytes(&sa->nonce_r);
    session_begin(sa, &terms, request->initial_contact);
}
