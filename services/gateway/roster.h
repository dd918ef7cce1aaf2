/* The paired nodes, each with the key that its tickets are made under. The keys are kept in the run
 * folder, so tickets outlive the gateway but not the boot. A removed peer's key is forgotten, so
 * pairing it again revives no ticket. Safe from any thread. */
#pragma once

#include "lib/config/home.h"
#include "proto/ticket.h"

#define ROSTER_KEYS_FILE "gateway.keys"

struct roster;

struct roster_peer {
    char name[LIMIT_NAME + 1];
    char tls_sha256[LIMIT_FINGERPRINT + 1];
};

/* `home` must outlive the roster. */
struct roster *roster_open(const struct home *home, struct error *error);
void roster_close(struct roster *roster);
/* Reads the peers again. If it fails, nothing changes. */
bool roster_reload(struct roster *roster, struct error *error);
/* False if that key is not paired. `out` and `ticket_key` may be NULL. */
bool roster_find(struct roster *roster, const char *tls_sha256, struct roster_peer *out,
                 uint8_t ticket_key[TICKET_MAC_SIZE]);
