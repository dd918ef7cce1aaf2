/* A card is one line that introduces a node: name, fingerprint, port, addresses and mesh key.
 * An invitation is a card with a secret. Neither holds a space or anything that a shell would act
 * on. */
#pragma once

#include "proto/messages.h"

#define CARD_SOURCE_AT "at"   /* of an endpoint that the peer's `at` resolves to */
#define CARD_SECRET_LENGTH 32 /* hex digits */

/* The peer that a node with these links is to others: the addresses of its known links that are
 * up, best wire first. */
struct msg_peer card_describe(const char *name, const char *tls_sha256, uint16_t port,
                              const struct msg_link *links, size_t link_count, struct arena *arena);

/* Takes a node's word on its mesh. Without a valid key nothing changes; an endpoint that is not
 * HOST:PORT counts as none. */
void card_set_mesh(struct msg_peer *peer, const char *key, uint64_t port, const char *endpoint,
                   struct arena *arena);

/* `at` is HOST or HOST:PORT; the port is the peer's own by default. Fails with FAULT_USAGE. */
bool card_set_at(struct msg_peer *peer, const char *at, struct arena *arena, struct error *error);

char *card_format(const struct msg_peer *peer, struct arena *arena);
/* White space and quotes are ignored, wherever they are. Fails with FAULT_USAGE. */
bool card_parse(const char *line, struct msg_peer *out, struct arena *arena, struct error *error);

char *card_format_invitation(const struct msg_peer *peer, const char *secret, struct arena *arena);
bool card_parse_invitation(const char *line, struct msg_peer *out, const char **secret,
                           struct arena *arena, struct error *error);

/* Of a node or a share: letters, digits, '.', '_' and '-', starting with a letter or digit. */
bool card_is_name(const char *name);
/* The same, but fails with FAULT_USAGE and gives the rule. */
bool card_check_name(const char *name, struct error *error);
bool card_is_fingerprint(const char *text);
