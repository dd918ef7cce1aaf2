#include "services/mesh/ike/exchange.h"

#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"

static uint8_t exchange_for(enum purpose purpose)
{
    switch (purpose) {
    case ASK_INIT:
        return EXCHANGE_INIT;
    case ASK_AUTH:
        return EXCHANGE_AUTH;
    case ASK_REKEY_CHILD:
    case ASK_REKEY_IKE:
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
    if (sa->session && party_same_remote(path, &sa->session->path))
        sa->session->spoke = sa->ike->now;
}

static void seal(struct sa *sa, struct header header, const struct tunnel_path *path,
                 const struct draft *draft, struct buffer *out)
{
    size_t room =
        path->remote.family == AF_INET ? IKE_DATAGRAM_IPV4 - 20 - 8 : IKE_DATAGRAM_IPV6 - 40 - 8;
    header.spi_i = sa->spi_i;
    header.spi_r = sa->spi_r;
    header.first = draft->first;
    header.flags |= sa->initiator ? FLAG_INITIATOR : 0;
    out->size = 0;
    envelope_seal(&sa->out, &header, cursor_over(draft->bytes, draft->size),
                  sa->fragments ? room : SIZE_MAX, out);
}

static void launch(struct sa *sa)
{
    struct request *request = sa->request;
    request->started = sa->ike->now;
    request->repeats = 0;
    request->interval = IKE_RETRANSMIT_MS + 2 * sa->round_trip;
    request->repeat_at = request->started + request->interval;
    sa->ike->acted = true;
    send_all(sa, sa_path(sa), &request->datagrams);
}

/* Message ids may not wrap (2.2), so half of them are the end of the SA's lifetime. */
static void count(struct sa *sa, uint64_t *requests)
{
    if (++*requests != IKE_MESSAGE_ID_REKEY || sa->state != SA_LIVE)
        return;
    sa->rekey_at = sa->ike->now;
    sa->until = state_sooner(sa->until, sa->ike->now + IKE_GRACE_MS);
}

void exchange_ask(struct sa *sa, const struct draft *draft)
{
    struct header header = {.exchange = exchange_for(sa->request->purpose), .id = sa->asked};
    count(sa, &sa->asked);
    seal(sa, header, sa_path(sa), draft, &sa->request->datagrams);
    launch(sa);
}

void exchange_ask_init(struct sa *sa)
{
    uint8_t size[2];
    draft_store(size, sa->init_request.size, sizeof size);
    sa->request->datagrams.size = 0;
    buffer_add(&sa->request->datagrams, size, sizeof size);
    buffer_add(&sa->request->datagrams, sa->init_request.data, sa->init_request.size);
    sa->asked = 1;
    launch(sa);
}

void exchange_repeat(struct sa *sa)
{
    /* Our own address may have gone, so every other copy leaves the source to the host. */
    struct tunnel_path path = *sa_path(sa);
    if (++sa->request->repeats % 2 && sa->session)
        path.local = (struct address){0};
    send_all(sa, &path, &sa->request->datagrams);
}

struct request *exchange_finish(struct sa *sa)
{
    /* After a repeat, the time taken is only an upper bound. */
    struct request *request = sa->request;
    int64_t taken = sa->ike->now - request->started;
    int64_t most = request->repeats ? 2 * sa->round_trip + IKE_RETRANSMIT_MS : taken;
    sa->round_trip = state_sooner(taken, state_sooner(most, IKE_ROUND_TRIP_MAX_MS));
    sa->request = NULL;
    envelope_clear(&sa->responses);
    return request;
}

void exchange_answer(struct sa *sa, const struct header *request, const struct tunnel_path *path,
                     const struct draft *draft)
{
    struct header header = {
        .exchange = request->exchange, .flags = FLAG_RESPONSE, .id = request->id};
    seal(sa, header, path, draft, &sa->response);
    count(sa, &sa->answered);
    envelope_clear(&sa->requests);
    send_all(sa, path, &sa->response);
}

static bool is_expected(const struct sa *sa, const struct header *header)
{
    if (header->flags & FLAG_RESPONSE)
        return sa->state != SA_CLOSED && sa->request && header->id + (uint64_t)1 == sa->asked &&
               header->exchange == exchange_for(sa->request->purpose);
    if (header->id != sa->answered)
        return false;
    if (sa->state == SA_HALF_OPEN)
        return header->exchange == EXCHANGE_AUTH;
    return sa->auth == SA_AUTH_VERIFIED &&
           (sa->state == SA_LIVE || sa->state == SA_REPLACED || sa->state == SA_CLOSING);
}

bool exchange_open(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                   uint8_t space[IKE_MESSAGE_SIZE_MAX], struct envelope *out)
{
    bool response = header->flags & FLAG_RESPONSE;
    bool repeated = !response && header->id + (uint64_t)1 == sa->answered && sa->response.size;
    if (sa->state == SA_DIALLING || (!repeated && !is_expected(sa, header)))
        return false;
    if (!envelope_open(&sa->in, header, space, out) || (out->total && !sa->fragments)) {
        sa->ike->counters.malformed++;
        return false;
    }
    if (!response && !sa->requests.total)
        sa->requests_until = sa->ike->now + IKE_REQUEST_MS;
    if (!repeated)
        return !out->total ||
               envelope_gather(response ? &sa->responses : &sa->requests, out, space);
    /* Only a first fragment draws the response again (RFC 7383 2.6.1). */
    if (out->number <= 1 && sa_may_repeat(sa, path))
        send_all(sa, path, &sa->response);
    return false;
}

bool exchange_tick(struct sa *sa)
{
    if (sa->requests.total && state_due(sa->ike, sa->requests_until))
        envelope_clear(&sa->requests); /* RFC 7383 2.6 */
    struct request *request = sa->request;
    if (!request || sa->state == SA_CLOSED)
        return true;
    if (state_due(sa->ike, request->started + IKE_REQUEST_MS))
        return false;
    if (state_due(sa->ike, request->repeat_at)) {
        request->interval = state_sooner(2 * request->interval, IKE_RETRANSMIT_MAX_MS);
        request->repeat_at = sa->ike->now + request->interval;
        exchange_repeat(sa);
    }
    return true;
}
