/* Cards and invitations: as they are, and with the right check after them. */
#include <string.h>
#include <xxhash.h>

#include "proto/card.h"
#include "tests/fuzz/fuzz.h"

#define PEER                                                                     \
    "nas,0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef,5201," \
    "thunderbolt=fe80::1,ethernet=192.168.1.20,later"

void fuzz_seeds(void)
{
    fuzz_seed_text("fourwire1," PEER);
    fuzz_seed_text("fourwire1," PEER ",mesh-port=500,mesh-at=2001:db8::1/7,mesh-key="
                   "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef");
    fuzz_seed_text("fourwire1-invite,0123456789abcdef0123456789abcdef," PEER);
}

static void check(const struct msg_peer *peer, struct arena *arena)
{
    struct msg_peer again;
    struct error error;
    const char *card = card_format(peer, arena);
    fuzz_assert(card_is_name(peer->name) && card_is_fingerprint(peer->tls_sha256) && peer->port);
    fuzz_assert(!strpbrk(card, " \t\n\"'`$;&|<>(){}[]*?\\!"));
    fuzz_assert(card_parse(card, &again, arena, &error));
    fuzz_assert(strcmp(card, card_format(&again, arena)) == 0);
}

static void parse(const char *line, struct arena *arena)
{
    struct msg_peer peer;
    struct error error;
    const char *secret;
    if (card_parse(line, &peer, arena, &error) ||
        card_parse_invitation(line, &peer, &secret, arena, &error))
        check(&peer, arena);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *line = arena_copy(arena, bytes, size);
    parse(line, arena);
    parse(arena_format(arena, "%s,%08x", line, (unsigned)XXH32(line, strlen(line), 0)), arena);
}
