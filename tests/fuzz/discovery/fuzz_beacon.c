/* Beacons, which anyone on a link may send. */
#include "proto/card.h"
#include "services/discovery/beacon.h"
#include "tests/fuzz/fuzz.h"

#define KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

void fuzz_seeds(void)
{
    struct buffer seed = {0};
    beacon_encode(&(struct msg_beacon){.version = BEACON_VERSION,
                                       .tls_sha256 = KEY,
                                       .port = 5201,
                                       .asks = true,
                                       .wanted = KEY},
                  &seed);
    fuzz_seed(seed.data, seed.size);
    buffer_free(&seed);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct msg_beacon beacon;
    if (beacon_decode((struct blob){bytes, size}, &beacon, arena))
        fuzz_assert(size <= BEACON_BYTES_MAX && card_is_fingerprint(beacon.tls_sha256) &&
                    beacon.port >= 1 && beacon.port <= UINT16_MAX);
}
