#include "lib/node/introductions.h"

#include <string.h>

#include "proto/card.h"

static bool may_be_introduced(const struct msg_peer *peer)
{
    return peer->trusts_us && !*peer->introduced_by;
}

struct strings introductions_offer(const struct peers *peers, const struct peers *view,
                                   const struct msg_peer *caller, struct arena *arena)
{
    struct strings cards = {arena_alloc(arena, peers->count * sizeof *cards.items), 0};
    for (size_t i = 0; may_be_introduced(caller) && i < peers->count; i++) {
        const struct msg_peer *peer = &peers->items[i];
        const struct msg_peer *seen = peers_by_key(view, peer->tls_sha256);
        if (peer == caller || !may_be_introduced(peer))
            continue;
        struct msg_peer card = seen ? *seen : *peer;
        struct msg_endpoint endpoints[LIMIT_INTRODUCED_ADDRESSES];
        size_t count = 0;
        for (size_t n = 0; n < card.endpoints.count && count < LIMIT_INTRODUCED_ADDRESSES; n++) {
            if (strcmp(card.endpoints.items[n].source, CARD_SOURCE_AT) != 0)
                endpoints[count++] = card.endpoints.items[n];
        }
        card.name = peer->name;
        card.at = peer->at;
        card.endpoints.items = endpoints;
        card.endpoints.count = count;
        cards.items[cards.count++] = card_format(&card, arena);
    }
    return cards;
}

static struct peers read_cards(const struct introductions *offer, struct arena *arena)
{
    struct peers cards = {arena_alloc(arena, offer->cards.count * sizeof *cards.items), 0};
    for (size_t i = 0; i < offer->cards.count; i++) {
        struct msg_peer *card = &cards.items[cards.count];
        cards.count += card_parse(offer->cards.items[i], card, arena, &(struct error){0}) &&
                       strcmp(card->tls_sha256, offer->own_key) != 0 &&
                       !peers_by_key(&offer->removed, card->tls_sha256);
    }
    return cards;
}

static bool is_from(const struct msg_peer *peer, const struct msg_peer *introducer)
{
    return strcmp(peer->introduced_by, introducer->tls_sha256) == 0;
}

static void take_card(const struct introductions *offer, const struct msg_peer *introducer,
                      struct msg_peer card, struct peers *peers, struct arena *arena)
{
    const struct msg_peer *known = peers_by_key(peers, card.tls_sha256);
    if (known ? !is_from(known, introducer) : !offer->config || peers->count == LIMIT_PEERS)
        return;
    card.name = known ? known->name : peers_free_name(offer->config, peers, card.name, arena);
    card.introduced_by = introducer->tls_sha256;
    peers_vet_card(peers, &card, &(struct error){0});
    if (!known)
        log_info("%s introduced %s (%s)", introducer->name, card.name, card.tls_sha256);
    peers->items[known ? (size_t)(known - peers->items) : peers->count++] = card;
}

bool introductions_take(const void *context, struct peers *peers, struct arena *arena,
                        struct error *error)
{
    (void)error;
    const struct introductions *offer = context;
    const struct msg_peer *found = peers_by_key(peers, offer->introducer);
    if (!found || !found->introducer)
        return true;
    struct msg_peer introducer = *found;
    struct peers cards = read_cards(offer, arena);
    /* First, so that no newcomer takes the name of a peer that goes in the same change. */
    for (size_t i = 0; i < cards.count; i++)
        take_card(offer, &introducer, cards.items[i], peers, arena);
    size_t kept = 0;
    for (size_t i = 0; i < peers->count; i++) {
        const struct msg_peer *peer = &peers->items[i];
        if (is_from(peer, &introducer) && !peers_by_key(&cards, peer->tls_sha256))
            log_info("%s no longer introduces %s", introducer.name, peer->name);
        else
            peers->items[kept++] = *peer;
    }
    peers->count = kept;
    return true;
}
