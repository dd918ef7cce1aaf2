#include "services/mesh/ike/random.h"

#include "services/mesh/ike/sa.h"

static uint64_t number(struct ike *ike)
{
    uint64_t value;
    ike->random(&value, sizeof value);
    return value;
}

struct nonce random_nonce(struct ike *ike)
{
    struct nonce nonce = {.size = NONCE_SIZE};
    ike->random(nonce.bytes, nonce.size);
    return nonce;
}

void random_kex(struct ike *ike, uint16_t group, struct kex *out)
{
    out->group = group;
    do
        ike->random(out->secret, sizeof out->secret);
    while (!kex_prepare(out));
}

static bool peer_has_spi(const struct ike_peer_state *peer, uint64_t spi)
{
    const struct sa *sa;
    TAILQ_FOREACH (sa, &peer->sas, link)
        if ((sa->request && sa->request->spi == spi) || sa->peer_rekey.spi == spi)
            return true;
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
        if (peer->children[i].keys.spi_in == spi)
            return true;
    return false;
}

static bool taken(const struct ike *ike, uint64_t spi)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        if (ike->peers[i] && peer_has_spi(ike->peers[i], spi))
            return true;
    return spi < ESP_SPI_MIN || sa_find(ike, spi);
}

uint64_t random_ike_spi(struct ike *ike)
{
    uint64_t spi;
    do
        spi = number(ike);
    while (taken(ike, spi));
    return spi;
}

uint32_t random_child_spi(struct ike *ike)
{
    uint32_t spi;
    do
        spi = (uint32_t)number(ike);
    while (taken(ike, spi));
    return spi;
}

static int64_t up_to(struct ike *ike, int64_t most)
{
    return (int64_t)(number(ike) % (uint64_t)(most + 1));
}

int64_t random_rekey_time(struct ike *ike, int64_t lifetime)
{
    return ike->now + lifetime - up_to(ike, lifetime / 10);
}

int64_t random_retry_time(struct ike *ike, uint16_t error)
{
    bool temporary = error == NOTIFY_TEMPORARY_FAILURE || error == NOTIFY_INVALID_KE_PAYLOAD;
    int64_t wait = temporary ? IKE_RETRY_MS : IKE_REFUSED_RETRY_MS;
    return ike->now + wait / 2 + up_to(ike, wait);
}
