/* The file of paired nodes. */
#include "lib/node/peers.h"
#include "proto/card.h"
#include "tests/fuzz/fuzz.h"

static struct home home;

void fuzz_seeds(void)
{
    fuzz_assert(home_find(&home, fuzz_folder(), &(struct error){0}));
    fuzz_seed_text(
        "{\"version\": 1, \"peers\": [{\"name\": \"nas\", \"tls_sha256\": "
        "\"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\", "
        "\"port\": 5201, \"endpoints\": [{\"address\": \"::1\", \"link\": \"wifi\"}]}]}");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct peers peers;
    struct error error;
    fuzz_file("peers.json", bytes, size);
    if (!peers_load(&home, &peers, arena, &error))
        return;
    for (const struct msg_peer *peer = peers.items; peer < peers.items + peers.count; peer++)
        fuzz_assert(card_is_name(peer->name) && card_is_fingerprint(peer->tls_sha256));
    peers_unknown(&peers, "desk", &error);
}
