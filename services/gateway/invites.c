#include "services/gateway/invites.h"

#include <openssl/crypto.h>
#include <string.h>

void invites_add(struct invites *invites, const struct invite *invite)
{
    struct invite *place = invites->items;
    for (size_t i = 1; i < INVITATIONS_MAX; i++) {
        if (invites->items[i].expires < place->expires)
            place = &invites->items[i];
    }
    *place = *invite;
}

bool invites_take(struct invites *invites, const char *secret, int64_t now, struct invite *out)
{
    for (size_t i = 0; strlen(secret) == CARD_SECRET_LENGTH && i < INVITATIONS_MAX; i++) {
        struct invite *invite = &invites->items[i];
        if (now < invite->expires &&
            CRYPTO_memcmp(invite->secret, secret, CARD_SECRET_LENGTH) == 0) {
            *out = *invite;
            OPENSSL_cleanse(invite, sizeof *invite);
            return true;
        }
    }
    return false;
}

size_t invites_count(const struct invites *invites, int64_t now)
{
    size_t count = 0;
    for (size_t i = 0; i < INVITATIONS_MAX; i++)
        count += now < invites->items[i].expires;
    return count;
}
