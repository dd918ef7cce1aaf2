#include "services/mesh/ike/sa.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/party.h"

static struct sas *list_of(struct sa *sa)
{
    return sa->party ? &sa->party->sas : &sa->ike->strangers;
}

/* However fast a peer rekeys or dials, what is left of its old SAs stays bounded. Those
 * whose responder failed to authenticate go first, so that they push out none of the peer's. */
static void make_room(struct party *party)
{
    size_t count = 0;
    struct sa *sa, *oldest = NULL, *failed = NULL;
    TAILQ_FOREACH (sa, &party->sas, link) {
        count += sa->state != SA_GONE;
        if (!oldest && sa->state != SA_GONE && sa->state != SA_LIVE)
            oldest = sa;
        if (!failed && sa->state == SA_CLOSING && sa->auth != SA_AUTH_VERIFIED)
            failed = sa;
    }
    if (count >= IKE_SAS_MAX && oldest)
        (failed ? failed : oldest)->state = SA_GONE;
}

static void join(struct sa *sa, struct party *party)
{
    sa->party = party;
    if (party)
        make_room(party);
    else
        sa->ike->counters.half_open++;
    TAILQ_INSERT_TAIL(list_of(sa), sa, link);
}

static void leave(struct sa *sa)
{
    TAILQ_REMOVE(list_of(sa), sa, link);
    sa->ike->counters.half_open -= !sa->party;
}

struct sa *sa_new(struct ike *ike, struct party *party, bool initiator, uint64_t spi)
{
    struct sa *sa = memory_zeroed(sizeof *sa);
    sa->ike = ike;
    sa->serial = ++ike->serial;
    sa->start = ike->now;
    sa->initiator = initiator;
    *(initiator ? &sa->spi_i : &sa->spi_r) = spi;
    LIST_INSERT_HEAD(&ike->buckets[spi % SA_BUCKETS], sa, bucket);
    join(sa, party);
    return sa;
}

void sa_free(struct sa *sa)
{
    leave(sa);
    LIST_REMOVE(sa, bucket);
    sa_free_request(sa->request);
    buffer_free(&sa->init_request);
    buffer_free(&sa->init_response);
    buffer_free(&sa->cookie);
    buffer_free(&sa->response);
    envelope_clear(&sa->requests);
    envelope_clear(&sa->responses);
    OPENSSL_cleanse(sa, sizeof *sa);
    free(sa);
}

struct sa *sa_find(const struct ike *ike, uint64_t spi)
{
    struct sa *sa;
    LIST_FOREACH (sa, &ike->buckets[spi % SA_BUCKETS], bucket)
        if ((sa->initiator ? sa->spi_i : sa->spi_r) == spi && sa->state != SA_GONE)
            return sa;
    return NULL;
}

void sa_adopt(struct sa *sa, struct party *party)
{
    leave(sa);
    join(sa, party);
}

void sa_enter(struct sa *sa, enum sa_state state, int64_t for_ms)
{
    sa->state = state;
    sa->until = sa->ike->now + for_ms;
}

struct tunnel_path *sa_path(struct sa *sa)
{
    return sa->session ? &sa->session->path : &sa->path;
}

bool sa_may_repeat(struct sa *sa, const struct tunnel_path *path)
{
    struct ratelimit *allowance = &sa->repeat_allowance[party_same_remote(path, sa_path(sa))];
    return ratelimit_take(allowance, IKE_REPEAT_RATE, sa->ike->now) == 0;
}

struct request *sa_begin_request(struct sa *sa, enum purpose purpose)
{
    sa->request = memory_zeroed(sizeof *sa->request);
    sa->request->purpose = purpose;
    return sa->request;
}

void sa_free_request(struct request *request)
{
    if (!request)
        return;
    buffer_free(&request->datagrams);
    OPENSSL_cleanse(request, sizeof *request);
    free(request);
}

bool sa_asks(const struct sa *sa, enum purpose purpose)
{
    return sa->request && sa->request->purpose == purpose;
}

bool sa_request_lost(const struct request *request, struct cursor theirs)
{
    return request->rival.size && nonce_is_lower(nonce_lower(nonce_bytes(&request->nonce), theirs),
                                                 nonce_bytes(&request->rival));
}
