/* The invitations that can still be used. They live only in memory. No I/O; start from {0}. */
#pragma once

#include <stdint.h>

#include "proto/card.h"
#include "services/gateway/limits.h"

struct invite {
    char secret[CARD_SECRET_LENGTH + 1];
    int64_t expires;
    char name[LIMIT_NAME + 1]; /* for the joiner, or "" */
};

struct invites {
    struct invite items[INVITATIONS_MAX];
};

/* When all places are taken, the one that expires first goes. */
void invites_add(struct invites *invites, const struct invite *invite);
/* Moves the live invitation with this secret to `out`, so that nobody else can use it. */
bool invites_take(struct invites *invites, const char *secret, int64_t now, struct invite *out);
size_t invites_count(const struct invites *invites, int64_t now);
