#include "services/mesh/ike/dos_guard.h"

#include <openssl/crypto.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/peer_state.h"

#define COOKIE_SIZE 16
#define IPV6_SITE_SIZE 7 /* a /56 is one sender */

/* The secrets are generated on first use. */
static struct dos_guard *with_secrets(struct ike *ike)
{
    struct dos_guard *dos_guard = &ike->dos_guard;
    if (!dos_guard->seed) {
        ike->random(dos_guard->secret, sizeof dos_guard->secret);
        ike->random(&dos_guard->seed, sizeof dos_guard->seed);
        dos_guard->seed |= 1;
    }
    return dos_guard;
}

static size_t bucket_of(struct ike *ike, const struct address *address, uint16_t port)
{
    size_t size = address->family == AF_INET ? 4 : IPV6_SITE_SIZE;
    return XXH64(address->bytes, size, with_secrets(ike)->seed + port) % IKE_SOURCES;
}

bool dos_guard_may_reply(struct ike *ike, const struct tunnel_path *path, bool essential)
{
    struct ratelimit *limit = &ike->dos_guard.replies[bucket_of(ike, &path->remote, path->port)];
    return state_allows(ike, limit, IKE_ANSWER_RATE) || (essential && peer_state_at(ike, path));
}

/* The cookie leaves out the key exchange, so that it outlives a change of group (2.6.1). It covers
 * the port, so that another host behind a peer's NAT cannot get one that spends that peer's
 * limit. */
static void make_cookie(struct ike *ike, int64_t period, const struct tunnel_path *path,
                        const struct header *header, const struct payloads *request,
                        uint8_t out[PRF_SIZE_MAX])
{
    uint8_t numbers[19];
    uint8_t *next = payloads_store(payloads_store(numbers, period, 8), header->spi_i, 8);
    payloads_store(payloads_store(next, path->remote.family, 1), path->port, 2);
    struct cursor parts[] = {cursor_over(numbers, sizeof numbers),
                             cursor_over(path->remote.bytes, sizeof path->remote.bytes),
                             request->nonce};
    crypto_prf(PRF_SHA256, cursor_over(with_secrets(ike)->secret, sizeof ike->dos_guard.secret),
               parts, COUNT_OF(parts), out);
}

void dos_guard_write_cookie(struct ike *ike, unsigned age, const struct tunnel_path *path,
                            const struct header *header, const struct payloads *request,
                            struct payload_writer *writer)
{
    uint8_t cookie[PRF_SIZE_MAX];
    int64_t period = ike->now / IKE_COOKIE_SECRET_MS - age;
    make_cookie(ike, period, path, header, request, cookie);
    payloads_add_notify(writer, NOTIFY_COOKIE);
    payloads_add_number(writer, period, 1);
    payloads_add_bytes(writer, cookie, COOKIE_SIZE);
}

static bool has_cookie(struct ike *ike, const struct tunnel_path *path, const struct header *header,
                       const struct payloads *request)
{
    struct cursor given = request->cookie;
    int64_t period = ike->now / IKE_COOKIE_SECRET_MS;
    uint8_t age = period - cursor_number(&given, 1), cookie[PRF_SIZE_MAX];
    if (given.left != COOKIE_SIZE || age >= DOS_GUARD_COOKIE_AGES)
        return false;
    make_cookie(ike, period - age, path, header, request, cookie);
    return CRYPTO_memcmp(cookie, given.next, COOKIE_SIZE) == 0;
}

static bool admit_with_cookie(struct ike *ike, const struct tunnel_path *path)
{
    struct dos_guard *dos_guard = &ike->dos_guard;
    struct ratelimit *source = &dos_guard->exchanges[bucket_of(ike, &path->remote, 0)];
    bool quiet = source->full_at <= ike->now;
    if (state_allows(ike, source, IKE_SOURCE_RATE) &&
        (state_allows(ike, &dos_guard->shared, IKE_SHARED_RATE) ||
         (quiet && state_allows(ike, &dos_guard->reserve, IKE_SHARED_RATE))))
        return true;
    struct ike_peer_state *peer = peer_state_at(ike, path);
    return peer && state_allows(ike, &peer->exchange_limit, IKE_SOURCE_RATE);
}

enum dos_guard_verdict dos_guard_check(struct ike *ike, const struct tunnel_path *path,
                                       const struct header *header, const struct payloads *request)
{
    if (has_cookie(ike, path, header, request))
        return admit_with_cookie(ike, path) ? DOS_GUARD_ADMIT : DOS_GUARD_DROP;
    bool no_cookie_needed = ike->counters.half_open < IKE_HALF_OPEN_COOKIES &&
                            state_allows(ike, &ike->dos_guard.cookieless, IKE_COOKIELESS_RATE);
    return no_cookie_needed ? DOS_GUARD_ADMIT : DOS_GUARD_ASK_COOKIE;
}
