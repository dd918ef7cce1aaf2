#include "services/mesh/ike/doorman.h"

#include <openssl/crypto.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/party.h"

#define COOKIE_SIZE 16
#define IPV6_SITE_SIZE 7 /* a /56 is one sender */

/* The first stranger's visit draws the secrets. */
static struct doorman *doorman_of(struct ike *ike)
{
    struct doorman *doorman = &ike->doorman;
    if (!doorman->seed) {
        ike->random(doorman->secret, sizeof doorman->secret);
        ike->random(&doorman->seed, sizeof doorman->seed);
        doorman->seed |= 1;
    }
    return doorman;
}

static size_t bucket_of(struct ike *ike, const struct address *address, uint16_t port)
{
    size_t size = address->family == AF_INET ? 4 : IPV6_SITE_SIZE;
    return XXH64(address->bytes, size, doorman_of(ike)->seed + port) % IKE_SOURCES;
}

bool doorman_may_answer(struct ike *ike, const struct tunnel_path *path, bool essential)
{
    struct ratelimit *allowance = &ike->doorman.answers[bucket_of(ike, &path->remote, path->port)];
    return ratelimit_take(allowance, IKE_ANSWER_RATE, ike->now) == 0 ||
           (essential && party_at(ike, path));
}

/* It leaves out the key exchange, so that it outlives a change of group (2.6.1). It covers the
 * port, so that a host behind a peer's NAT cannot earn one with which to spend that peer's
 * allowance. */
static void bake(struct ike *ike, int64_t period, const struct tunnel_path *path,
                 const struct header *header, const struct payloads *request,
                 uint8_t out[PRF_SIZE_MAX])
{
    uint8_t numbers[19];
    uint8_t *next = draft_store(draft_store(numbers, period, 8), header->spi_i, 8);
    draft_store(draft_store(next, path->remote.family, 1), path->port, 2);
    struct cursor parts[] = {cursor_over(numbers, sizeof numbers),
                             cursor_over(path->remote.bytes, sizeof path->remote.bytes),
                             request->nonce};
    prf_once(PRF_SHA256, cursor_over(doorman_of(ike)->secret, sizeof ike->doorman.secret), parts,
             COUNT_OF(parts), out);
}

void doorman_write_cookie(struct ike *ike, unsigned age, const struct tunnel_path *path,
                          const struct header *header, const struct payloads *request,
                          struct draft *draft)
{
    uint8_t cookie[PRF_SIZE_MAX];
    int64_t period = ike->now / IKE_COOKIE_SECRET_MS - age;
    bake(ike, period, path, header, request, cookie);
    draft_notify(draft, NOTIFY_COOKIE);
    draft_number(draft, period, 1);
    draft_bytes(draft, cookie, COOKIE_SIZE);
}

static bool has_cookie(struct ike *ike, const struct tunnel_path *path, const struct header *header,
                       const struct payloads *request)
{
    struct cursor given = request->cookie;
    int64_t period = ike->now / IKE_COOKIE_SECRET_MS;
    uint8_t age = period - cursor_number(&given, 1), cookie[PRF_SIZE_MAX];
    if (given.left != COOKIE_SIZE || age >= DOORMAN_COOKIE_AGES)
        return false;
    bake(ike, period - age, path, header, request, cookie);
    return CRYPTO_memcmp(cookie, given.next, COOKIE_SIZE) == 0;
}

static bool admit_proven(struct ike *ike, const struct tunnel_path *path)
{
    struct doorman *doorman = &ike->doorman;
    struct ratelimit *source = &doorman->sources[bucket_of(ike, &path->remote, 0)];
    bool quiet = source->full_at <= ike->now;
    if (ratelimit_take(source, IKE_SOURCE_RATE, ike->now) == 0 &&
        (ratelimit_take(&doorman->busy, IKE_PROVEN_RATE, ike->now) == 0 ||
         (quiet && ratelimit_take(&doorman->quiet, IKE_PROVEN_RATE, ike->now) == 0)))
        return true;
    struct party *party = party_at(ike, path);
    return party && ratelimit_take(&party->exchange_allowance, IKE_SOURCE_RATE, ike->now) == 0;
}

enum doorman_verdict doorman_judge(struct ike *ike, const struct tunnel_path *path,
                                   const struct header *header, const struct payloads *request)
{
    if (has_cookie(ike, path, header, request))
        return admit_proven(ike, path) ? DOORMAN_ADMIT : DOORMAN_DROP;
    bool calm = ike->counters.half_open < IKE_HALF_OPEN_COOKIES &&
                ratelimit_take(&ike->doorman.unproven, IKE_UNPROVEN_RATE, ike->now) == 0;
    return calm ? DOORMAN_ADMIT : DOORMAN_ASK_COOKIE;
}
