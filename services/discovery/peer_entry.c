#include "services/discovery/peer_entry.h"

#include <string.h>

struct peer_entry *peer_entry_find(const struct discovery *discovery, const char *tls_sha256)
{
    struct peer_entry *entry = TAILQ_FIRST(&discovery->peer_table);
    while (entry && strcmp(entry->peer.tls_sha256, tls_sha256) != 0)
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

void peer_entry_set(struct peer_entry *entry, const struct msg_peer *card, struct msg_peer peer)
{
    struct arena arena = {0};
    peer.name = card->name;
    peer.at = card->at;
    peer.introducer = card->introducer;
    peer.trusts_us = card->trusts_us;
    peer.introduced_by = card->introduced_by;
    schema_copy(schema_peer(), &entry->shown, &peer, &arena);
    arena_free(&entry->arena);
    entry->arena = arena;
    entry->peer = entry->shown;
    resolve_add_endpoints(&entry->shown, &entry->at, &entry->arena);
}
