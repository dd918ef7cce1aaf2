/* The paired nodes, stored in the data folder. Safe between threads and processes; a change is
 * durable when it returns, and holds in running services after stack_reload. */
#pragma once

#include "lib/config/config.h"
#include "proto/messages.h"

struct peers {
    struct msg_peer *items;
    size_t count;
};

/* No file yet means no peers. */
bool peers_load(const struct home *home, struct peers *out, struct arena *arena,
                struct error *error);
/* Those that peers_remove took, newest first. */
bool peers_load_removed(const struct home *home, struct peers *out, struct arena *arena,
                        struct error *error);
/* In any letter case. */
const struct msg_peer *peers_by_name(const struct peers *peers, const char *name);
const struct msg_peer *peers_by_key(const struct peers *peers, const char *tls_sha256);
/* The peer, other than the one with `tls_sha256`, that has the mesh address of this key, or NULL.
 */
const struct msg_peer *peers_mesh_rival(const struct peers *peers, const char *tls_sha256,
                                        const char *mesh_key);
/* False if the card newly claims another peer's mesh address. Its mesh fields are then set to those
 * that are stored for it, or emptied, and it is fit to add. */
bool peers_vet_card(const struct peers *peers, struct msg_peer *card, struct error *error);
/* Fills `error` (FAULT_USAGE) for a name that is not paired, and says what is. Returns false. */
bool peers_unknown(const struct peers *peers, const char *name, struct error *error);

/* Sets our name for a card: `chosen` unless that is empty, else the name that its key has already,
 * else its own. Fails if peers_add would. `*section` is NULL, or the part of the config that lists
 * a name which the card chose for itself. */
bool peers_name_card(const struct home *home, const struct peers *peers, const char *chosen,
                     struct msg_peer *card, const char **section, struct arena *arena,
                     struct error *error);
/* `wanted`, with a number after it if a peer has that name or the config lists it. */
const char *peers_free_name(const struct config *config, const struct peers *peers,
                            const char *wanted, struct arena *arena);
/* For such a name. Returns false. */
bool peers_refuse_name(const char *name, const char *section, struct error *error);
/* Whether the card's name was last removed with another key. True if that cannot be read. */
bool peers_name_was_anothers(const struct home *home, const struct msg_peer *card);

/* Changes a list that has room for LIMIT_PEERS. */
typedef bool peers_edit(const void *context, struct peers *peers, struct arena *arena,
                        struct error *error);
/* Stores the result of `edit`, less any peers whose introducer is no longer one. */
bool peers_change(const struct home *home, peers_edit *edit, const void *context, bool *changed,
                  struct error *error);

enum peers_trust {
    PEERS_AS_BEFORE,
    PEERS_INTRODUCER,
    PEERS_NO_INTRODUCER,
};

/* A key that is already paired is updated, and no longer counts as introduced. A name that another
 * key has is refused. The card is vetted, and a false claim logged. */
bool peers_add(const struct home *home, const struct msg_peer *peer, enum peers_trust trust,
               struct error *error);
bool peers_remove(const struct home *home, const char *name, struct error *error);
