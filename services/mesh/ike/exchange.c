#include "services/mesh/ike/exchange.h"

#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/sa.h"

static uint8_t exchange_for(enum request_type type)
{
    switch (type) {
    case REQUEST_INIT:
        return EXCHANGE_INIT;
    case REQUEST_INTERMEDIATE:
        return EXCHANGE_INTERMEDIATE;
    case REQUEST_FOLLOWUP:
        return EXCHANGE_FOLLOWUP;
    case REQUEST_AUTH:
        return EXCHANGE_AUTH;
    case REQUEST_REKEY_CHILD:
    case REQUEST_REKEY_IKE:
        return EXCHANGE_CREATE_CHILD;
    default:
        return EXCHANGE_INFORMATIONAL;
    }
}

static void send_all(struct sa *sa, const struct tunnel_path *path, const struct buffer *datagrams)
{
    for (struct cursor rest = cursor_over(datagrams->data, datagrams->size); rest.left;) {
        size_t size = cursor_number(&rest, 2);
        sa->ike->hooks.send(sa->ike->hooks.context, path, cursor_take(&rest, size), size);
    }
    /* The answer to a replay from elsewhere keeps no NAT open. */
    if (sa->session && peer_state_same_remote(path, &sa->session->path))
        sa->session->last_sent = sa->ike->now;
}

static void seal(struct sa *sa, struct header header, const struct tunnel_path *path,
                 const struct payload_writer *writer, struct buffer *out)
{
    size_t room =
        path->remote.family == AF_INET ? IKE_DATAGRAM_IPV4 - 20 - 8 : IKE_DATAGRAM_IPV6 - 40 - 8;
    header.spi_i = sa->spi_i;
    header.spi_r = sa->spi_r;
    header.first = writer->first;
    header.flags |= sa->initiator ? FLAG_INITIATOR : 0;
    out->size = 0;
    sk_payload_seal(&sa->out, &header, cursor_over(writer->bytes, writer->size),
                    sa->fragments && path->transport == TUNNEL_UDP ? room : SIZE_MAX, out);
}

static void start_request(struct sa *sa)
{
    struct request *request = sa->request;
    request->started = sa->ike->now;
    request->retransmits = 0;
    request->interval = IKE_RETRANSMIT_MS + 2 * sa->round_trip;
    request->retransmit_at = request->started + request->interval;
    sa->ike->acted = true;
    if (!request->elsewhere)
        send_all(sa, sa_path(sa), &request->datagrams);
}

/* Message ids may not wrap (2.2), so the SA is rekeyed once half of them are used. */
static void count_request(struct sa *sa, uint64_t *requests)
{
    if (++*requests != IKE_MESSAGE_ID_REKEY || sa->state != SA_ESTABLISHED)
        return;
    sa->rekey_at = sa->ike->now;
    sa->until = state_min(sa->until, sa->ike->now + IKE_GRACE_MS);
}

void exchange_request(struct sa *sa, const struct payload_writer *writer)
{
    struct header header = {.exchange = exchange_for(sa->request->type), .id = sa->next_id_out};
    count_request(sa, &sa->next_id_out);
    seal(sa, header, sa_path(sa), writer, &sa->request->datagrams);
    start_request(sa);
}

void exchange_request_elsewhere(struct sa *sa, const struct tunnel_path *paths, size_t count)
{
    sa_begin_request(sa, REQUEST_LIVENESS)->elsewhere = true;
    exchange_request(sa, &(struct payload_writer){0});
    for (size_t i = 0; i < count; i++)
        send_all(sa, &paths[i], &sa->request->datagrams);
}

void exchange_request_init(struct sa *sa)
{
    uint8_t size[2];
    payloads_store(size, sa->init_request.size, sizeof size);
    sa->request->datagrams.size = 0;
    buffer_add(&sa->request->datagrams, size, sizeof size);
    buffer_add(&sa->request->datagrams, sa->init_request.data, sa->init_request.size);
    sa->next_id_out = 1;
    start_request(sa);
}

void exchange_retransmit(struct sa *sa)
{
    /* Our own address may have gone, so every other copy lets the kernel choose the source. */
    struct tunnel_path path = *sa_path(sa);
    if (++sa->request->retransmits % 2 && sa->session)
        path.local = (struct address){0};
    send_all(sa, &path, &sa->request->datagrams);
}

struct request *exchange_finish(struct sa *sa)
{
    /* After a repeat, the time taken is only an upper bound. */
    struct request *request = sa->request;
    int64_t taken = sa->ike->now - request->started;
    int64_t most = request->retransmits ? 2 * sa->round_trip + IKE_RETRANSMIT_MS : taken;
    if (!request->elsewhere)
        sa->round_trip = state_min(taken, state_min(most, IKE_ROUND_TRIP_MAX_MS));
    sa->request = NULL;
    sk_payload_clear(&sa->responses);
    return request;
}

void exchange_respond(struct sa *sa, const struct header *request, const struct tunnel_path *path,
                      const struct payload_writer *writer)
{
    struct header header = {
        .exchange = request->exchange, .flags = FLAG_RESPONSE, .id = request->id};
    seal(sa, header, path, writer, &sa->response);
    count_request(sa, &sa->next_id_in);
    sk_payload_clear(&sa->requests);
    send_all(sa, path, &sa->response);
}

static bool is_expected(const struct sa *sa, const struct header *header)
{
    if (header->flags & FLAG_RESPONSE)
        return sa->state != SA_CLOSED && sa->request &&
               header->id + (uint64_t)1 == sa->next_id_out &&
               header->exchange == exchange_for(sa->request->type);
    if (header->id != sa->next_id_in)
        return false;
    if (sa->state == SA_HALF_OPEN)
        return header->exchange == (sa->suite.kem_type && !sa->intermediate_done
                                        ? EXCHANGE_INTERMEDIATE
                                        : EXCHANGE_AUTH);
    return sa->auth == AUTH_VERIFIED &&
           (sa->state == SA_ESTABLISHED || sa->state == SA_REKEYED || sa->state == SA_CLOSING);
}

bool exchange_open(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                   uint8_t space[IKE_MESSAGE_SIZE_MAX], struct sk_payload *out)
{
    bool response = header->flags & FLAG_RESPONSE;
    bool repeated = !response && header->id + (uint64_t)1 == sa->next_id_in && sa->response.size;
    if (sa->state == SA_INITIATING || (!repeated && !is_expected(sa, header)))
        return false;
    bool old_keys = repeated && sa->state == SA_HALF_OPEN && sa->intermediate_done;
    if (!sk_payload_open(old_keys ? &sa->first_in : &sa->in, header, space, out) ||
        (out->total && !sa->fragments)) {
        sa->ike->counters.malformed++;
        return false;
    }
    if (!response && !sa->requests.total)
        sa->requests_until = sa->ike->now + IKE_REQUEST_MS;
    if (!repeated)
        return !out->total ||
               sk_payload_reassemble(response ? &sa->responses : &sa->requests, out, space);
    /* Only a first fragment causes a retransmission of the response (RFC 7383 2.6.1). */
    if (out->number <= 1 && sa_may_retransmit(sa, path))
        send_all(sa, path, &sa->response);
    return false;
}

bool exchange_tick(struct sa *sa)
{
    if (sa->requests.total && state_due(sa->ike, sa->requests_until))
        sk_payload_clear(&sa->requests); /* RFC 7383 2.6 */
    struct request *request = sa->request;
    if (!request || sa->state == SA_CLOSED)
        return true;
    if (state_due(sa->ike, request->started + IKE_REQUEST_MS))
        return false;
    if (state_due(sa->ike, request->retransmit_at)) {
        request->interval = state_min(2 * request->interval, IKE_RETRANSMIT_MAX_MS);
        request->retransmit_at = sa->ike->now + request->interval;
        exchange_retransmit(sa);
    }
    return true;
}
