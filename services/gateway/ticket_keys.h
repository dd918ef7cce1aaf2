/* The paired nodes, each with the key that its tickets are made under. The keys are kept in the run
 * folder, so tickets outlive the gateway but not the boot. A removed peer's key is forgotten, so
 * pairing it again revives no ticket. Safe from any thread. */
#pragma once

#include "lib/config/home.h"
#include "proto/ticket.h"

#define TICKET_KEYS_FILE "gateway.ticket_keys"

struct ticket_keys;

struct paired_peer {
    char name[LIMIT_NAME + 1];
    char tls_sha256[LIMIT_FINGERPRINT + 1];
};

/* `home` must outlive the result. */
struct ticket_keys *ticket_keys_open(const struct home *home, struct error *error);
void ticket_keys_close(struct ticket_keys *self);
/* Reads the peers again. If it fails, nothing changes. */
bool ticket_keys_reload(struct ticket_keys *self, struct error *error);
/* False if that key is not paired. `out` and `ticket_key` may be NULL. */
bool ticket_keys_find(struct ticket_keys *self, const char *tls_sha256, struct paired_peer *out,
                      uint8_t ticket_key[TICKET_MAC_SIZE]);
