#include "services/mesh/ike/responder.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "services/mesh/ike/dos_guard.h"
#include "services/mesh/ike/init_auth.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

static void send_stateless(struct ike *ike, struct header header, const struct tunnel_path *path,
                           const struct payload_writer *writer)
{
    struct buffer datagram = {0};
    header.flags = FLAG_RESPONSE | (~header.flags & FLAG_INITIATOR);
    init_auth_build_datagram(header, writer, &datagram);
    ike->hooks.send(ike->hooks.context, path, datagram.data, datagram.size);
    buffer_free(&datagram);
}

void responder_refuse_version(struct ike *ike, const struct header *header,
                              const struct tunnel_path *path)
{
    if (!dos_guard_may_reply(ike, path, false))
        return;
    struct payload_writer writer = {0};
    payloads_add_notify(&writer, NOTIFY_INVALID_MAJOR_VERSION);
    send_stateless(ike, *header, path, &writer);
}

/* The whole message is compared, as two initiators behind one NAT may pick one SPI (2.1). */
static bool answer_retransmission(struct ike *ike, const struct header *header,
                                  const struct tunnel_path *path)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &ike->half_open, link) {
        if (sa->spi_i != header->spi_i ||
            sa->init_request.size != MARKER_SIZE + header->whole.left ||
            memcmp(sa->init_request.data + MARKER_SIZE, header->whole.next, header->whole.left) !=
                0)
            continue;
        if (sa->state == SA_HALF_OPEN && sa_may_retransmit(sa, path) &&
            dos_guard_may_reply(ike, path, true))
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

/* A retransmission that arrives after its IKE_AUTH is ignored (2.1). */
static bool is_already_authenticated(const struct ike *ike, const struct header *header,
                                     const struct payloads *request)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        const struct sa *sa;
        if (!ike->peers[i])
            continue;
        TAILQ_FOREACH (sa, &ike->peers[i]->sas, link)
            if (is_opened_by(sa, header, request->nonce))
                return true;
    }
    return false;
}

static void create_half_open(struct ike *ike, const struct header *header,
                             const struct tunnel_path *path, const struct payloads *request,
                             const struct proposal *suite)
{
    if (ike->counters.half_open >= IKE_HALF_OPEN_MAX)
        sa_free(TAILQ_FIRST(&ike->half_open));
    struct sa *sa = sa_new(ike, NULL, false, random_ike_spi(ike));
    sa_enter(sa, SA_HALF_OPEN, IKE_AUTH_MS);
    sa->spi_i = header->spi_i;
    sa->path = *path;
    sa->suite = *suite;
    sa->fragments = request->fragmentation;
    sa->nonce_i = nonce_copy(request->nonce);
    sa->nonce_r = random_nonce(ike);
    sa->next_id_in = 1;

    struct kex kex;
    random_kex(ike, suite->group, &kex);
    bool agreed = sa_derive_keys(sa, &kex, request->ke);
    OPENSSL_cleanse(kex.secret, sizeof kex.secret);
    if (!agreed) {
        ike->counters.malformed++;
        sa_free(sa);
        return;
    }
    init_auth_copy_datagram(header, &sa->init_request);
    struct payload_writer writer = {0};
    proposal_answer(&writer, suite, 0);
    init_auth_write_init(&writer, sa, &kex);
    struct header answer = {
        .spi_i = sa->spi_i, .spi_r = sa->spi_r, .exchange = EXCHANGE_INIT, .flags = FLAG_RESPONSE};
    init_auth_build_datagram(answer, &writer, &sa->init_response);
    ike->hooks.send(ike->hooks.context, path, sa->init_response.data, sa->init_response.size);
}

static void refuse_init(struct ike *ike, const struct header *header,
                        const struct tunnel_path *path, const struct payloads *request,
                        uint16_t error, const struct proposal *suite)
{
    if (!dos_guard_may_reply(ike, path, error == NOTIFY_INVALID_KE_PAYLOAD))
        return;
    struct payload_writer writer = {0};
    proposal_refuse(&writer, error, suite);
    if (request->unsupported)
        payloads_add_number(&writer, request->unsupported, 1);
    if (error == NOTIFY_NO_PROPOSAL_CHOSEN)
        peer_state_refused(ike, peer_state_at(ike, path), path, CAUSE_PROTOCOL,
                           suite->cipher ? init_auth_missing_feature(request)
                                         : peer_state_explain(error));
    send_stateless(ike, *header, path, &writer);
}

static void send_cookie(struct ike *ike, const struct header *header,
                        const struct tunnel_path *path, const struct payloads *request)
{
    if (!dos_guard_may_reply(ike, path, true))
        return;
    struct payload_writer writer = {0};
    dos_guard_write_cookie(ike, 0, path, header, request, &writer);
    ike->counters.cookies++;
    send_stateless(ike, *header, path, &writer);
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
    uint16_t error = proposal_choose(request, &ike->algorithms, PROPOSAL_INITIAL_IKE, suite);
    return !error && init_auth_missing_feature(request) ? NOTIFY_NO_PROPOSAL_CHOSEN : error;
}

void responder_handle_init(struct ike *ike, const struct header *header,
                           const struct tunnel_path *path)
{
    struct payloads request;
    struct proposal suite = {0};
    uint16_t error = read_init(ike, header, &request, &suite);
    if (error == NOTIFY_INVALID_SYNTAX) {
        ike->counters.malformed++;
    } else if (error) {
        refuse_init(ike, header, path, &request, error, &suite);
    } else if (!answer_retransmission(ike, header, path) &&
               !is_already_authenticated(ike, header, &request)) {
        enum dos_guard_verdict verdict = dos_guard_check(ike, path, header, &request);
        if (verdict == DOS_GUARD_ADMIT)
            create_half_open(ike, header, path, &request, &suite);
        else if (verdict == DOS_GUARD_ASK_COOKIE)
            send_cookie(ike, header, path, &request);
        else
            ike->counters.refused++;
    }
}

static bool asks_for_us(const struct ike_peer_state *peer, const struct payloads *request)
{
    return !request->idr.next || ident_matches(&peer->local_id, request->idr);
}

/* `claimed` is the peer whose identity the initiator gave, or NULL. */
static void note_refusal(struct sa *sa, struct ike_peer_state *claimed,
                         const struct payloads *request)
{
    char why[PROBLEM_SIZE] = "signed with another key than the one on record for its identity";
    if (!claimed)
        snprintf(why, sizeof why, "gave an unknown identity, \"%s\"",
                 ident_format(request->idi).text);
    else if (!asks_for_us(claimed, request))
        snprintf(why, sizeof why, "asked for \"%s\", which is not this node's identity",
                 ident_format(request->idr).text);
    peer_state_refused(sa->ike, claimed ? claimed : peer_state_at(sa->ike, &sa->path), &sa->path,
                       CAUSE_UNTRUSTED, why);
}

/* Peers may share an identity; the key tells them apart. */
static struct ike_peer_state *find_signer(const struct sa *sa, const struct buffer *init,
                                          const struct payloads *request,
                                          struct ike_peer_state **claimed)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct ike_peer_state *peer = sa->ike->peers[i];
        if (!peer || !ident_matches(&peer->remote_id, request->idi))
            continue;
        if (asks_for_us(peer, request) && init_auth_verify(sa, peer, init, request))
            return peer;
        *claimed = peer;
    }
    return NULL;
}

/* The SA's IKE_SA_INIT request as the initiator would resend it with our cookie: the cookie first,
 * in place of any other, and the rest unchanged (2.6). The caller frees it. */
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
    struct payload_writer writer = {0};
    dos_guard_write_cookie(sa->ike, age, &sa->path, &header, &request, &writer);
    payloads_add_chain(&writer, type, rest.next, rest.left);
    struct buffer datagram = {0};
    init_auth_build_datagram(header, &writer, &datagram);
    return datagram;
}

/* An initiator signs the last form of its request (2.15). If one copy was admitted and another was
 * asked for a cookie, that is a later form than this SA holds. */
static struct ike_peer_state *authenticate(struct sa *sa, const struct payloads *request)
{
    struct ike_peer_state *claimed = NULL,
                          *peer = find_signer(sa, &sa->init_request, request, &claimed);
    bool may_have_raced = claimed && sa->ike->counters.cookies;
    for (unsigned age = 0; !peer && may_have_raced && age < DOS_GUARD_COOKIE_AGES; age++) {
        struct buffer later = with_cookie(sa, age);
        peer = find_signer(sa, &later, request, &claimed);
        buffer_free(&later);
    }
    if (!peer)
        note_refusal(sa, claimed, request);
    return peer;
}

void responder_handle_auth(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response)
{
    struct ike_peer_state *peer = request->idi.next ? authenticate(sa, request) : NULL;
    if (!peer) {
        payloads_add_notify(response, request->idi.next ? NOTIFY_AUTHENTICATION_FAILED
                                                        : NOTIFY_INVALID_SYNTAX);
        sa->state = SA_CLOSED;
        return;
    }
    sa->auth = AUTH_VERIFIED;
    sa_adopt(sa, peer);
    sa->round_trip = state_min(sa->ike->now - sa->start, IKE_RETRANSMIT_MS);
    init_auth_write_id(response, PAYLOAD_IDR, &peer->local_id);
    init_auth_sign(response, sa);

    struct child_sa_params params;
    uint16_t error = child_sa_read_request(sa->ike, request, PROPOSAL_INITIAL_CHILD, &params);
    if (!error && !state_allows(sa->ike, &peer->session_limit, IKE_SESSION_RATE))
        error = NOTIFY_TEMPORARY_FAILURE;
    if (error) {
        payloads_add_notify(response, error);
        peer_state_refused(sa->ike, peer, &sa->path, CAUSE_PROTOCOL,
                           error == NOTIFY_TEMPORARY_FAILURE ? "starts sessions too often"
                                                             : peer_state_explain(error));
        sa_enter(sa, SA_CLOSING, IKE_AUTH_MS);
        return;
    }
    proposal_answer(response, &params.proposal, params.spi_in);
    child_sa_write_selectors(response, &params);
    params.nonce_i = nonce_bytes(&sa->nonce_i);
    params.nonce_r = nonce_bytes(&sa->nonce_r);
    session_begin(sa, &params, request->initial_contact);
}
