#include "services/mesh/ike/ike.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "services/mesh/ike/crypto.h"
#include "services/mesh/ike/dispatch.h"
#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/informational.h"
#include "services/mesh/ike/initiator.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/random.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"
#include "services/mesh/ike/timers.h"

struct ike *ike_new(EVP_PKEY *key, const struct ike_hooks *hooks)
{
    struct ike *ike = memory_zeroed(sizeof *ike);
    size_t size = sizeof ike->public_key;
    crypto_require(EVP_PKEY_up_ref(key) &&
                   EVP_PKEY_get_raw_public_key(key, ike->public_key, &size));
    ike->key = key;
    ike->hooks = *hooks;
    ike->algorithms = (struct algorithms){.ciphers = {CIPHER_AES_GCM_16, CIPHER_CHACHA20_POLY1305},
                                          .prfs = {PRF_SHA256, PRF_SHA384},
                                          .groups = {GROUP_X25519, GROUP_P256},
                                          .pfs = true,
                                          .hybrid = kem_is_available()};
    ike->random = random_bytes;
    ike->child_ms = IKE_CHILD_LIFETIME_MS;
    ike->ike_ms = IKE_SA_LIFETIME_MS;
    TAILQ_INIT(&ike->half_open);
    return ike;
}

static void free_all(struct sas *sas)
{
    for (struct sa *sa = TAILQ_FIRST(sas), *next; sa; sa = next) {
        next = TAILQ_NEXT(sa, link);
        informational_send_final_delete(sa);
        sa_free(sa);
    }
}

void ike_free(struct ike *ike)
{
    if (!ike)
        return;
    for (unsigned tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        ike_remove_peer(ike, tunnel, ike->now);
    free_all(&ike->half_open);
    EVP_PKEY_free(ike->key);
    OPENSSL_cleanse(ike, sizeof *ike);
    free(ike);
}

static void shorten(struct ike *ike, int64_t lifetime, int64_t *rekey_at, int64_t *end)
{
    if (*rekey_at <= ike->now + lifetime)
        return;
    *rekey_at = random_rekey_time(ike, lifetime);
    *end = state_expiry_time(ike, lifetime);
}

void ike_set_lifetimes(struct ike *ike, int64_t child_ms, int64_t ike_ms)
{
    child_ms = child_ms > 0 ? child_ms : IKE_CHILD_LIFETIME_MS;
    ike_ms = ike_ms > 0 ? ike_ms : IKE_SA_LIFETIME_MS;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct session *session = ike->peers[i] ? ike->peers[i]->session : NULL;
        if (session && session->sender && child_ms < ike->child_ms)
            shorten(ike, child_ms, &session->sender->rekey_at, &session->sender->expires);
        if (session && ike_ms < ike->ike_ms)
            shorten(ike, ike_ms, &session->sa->rekey_at, &session->sa->until);
    }
    ike->child_ms = child_ms;
    ike->ike_ms = ike_ms;
}

bool ike_check_id(const char *id, struct error *error)
{
    struct ident ident;
    return ident_parse(id, &ident, error);
}

static struct ident identity(const char *text, const uint8_t key[OVERLAY_KEY_SIZE])
{
    struct ident ident;
    struct error error;
    if (!text)
        return ident_of_key(key);
    if (!ident_parse(text, &ident, &error))
        abort();
    return ident;
}

void ike_add_peer(struct ike *ike, unsigned tunnel, const struct ike_peer *config)
{
    ike_remove_peer(ike, tunnel, ike->now);
    struct ike_peer_state *peer = memory_zeroed(sizeof *peer);
    peer->ike = ike;
    peer->tunnel = tunnel;
    memcpy(peer->key, config->key, sizeof peer->key);
    peer->local_id = identity(config->local_id, ike->public_key);
    peer->remote_id = identity(config->remote_id, config->key);
    peer->status.problem = peer->problem;
    peer->status.suite = peer->suite;
    TAILQ_INIT(&peer->sas);
    ike->peers[tunnel] = peer;
}

void ike_remove_peer(struct ike *ike, unsigned tunnel, int64_t now)
{
    struct ike_peer_state *peer = ike->peers[tunnel];
    if (!peer)
        return;
    ike->now = now;
    if (peer->spare)
        session_end(peer->spare, true, "");
    if (peer->session)
        session_end(peer->session, true, "");
    free_all(&peer->sas);
    free(peer);
    ike->peers[tunnel] = NULL;
}

void ike_initiate(struct ike *ike, unsigned tunnel, const struct tunnel_path *paths, size_t count,
                  int64_t now)
{
    struct ike_peer_state *peer = ike->peers[tunnel];
    ike->now = now;
    if (peer && !peer_state_is_up(peer))
        initiator_start(peer, paths, count);
}

void ike_receive(struct ike *ike, const struct tunnel_path *path, const uint8_t *bytes, size_t size,
                 int64_t now)
{
    ike->now = now;
    struct ike_peer_state *peer = dispatch_datagram(ike, path, cursor_over(bytes, size));
    if (peer)
        peer_state_report(peer);
}

void ike_note_traffic(struct ike *ike, unsigned tunnel, const struct ike_traffic *traffic)
{
    struct ike_peer_state *peer = ike->peers[tunnel];
    if (!peer || !peer->session)
        return;
    peer->sent = traffic->sent;
    session_heard(peer->session, traffic->heard);
    struct child_sa *sender = peer->session->sender;
    if (!sender || ike->now < sender->used_since + IKE_SEQUENCE_SETTLE_MS)
        return;
    if (traffic->sequence >= IKE_SEQUENCE_REKEY && !sender->low_on_sequence) {
        sender->low_on_sequence = true;
        sender->rekey_at = ike->now;
    }
    if (traffic->sequence >= IKE_SEQUENCE_END)
        sender->expires = sender->until = ike->now;
}

void ike_note_path(struct ike *ike, unsigned tunnel, const struct tunnel_path *path, int64_t now)
{
    struct ike_peer_state *peer = ike->peers[tunnel];
    ike->now = now;
    if (peer && peer->session)
        peer_state_set_path(peer, peer->session, path);
}

bool ike_try_paths(struct ike *ike, unsigned tunnel, const struct tunnel_path *paths, size_t count,
                   int64_t now)
{
    struct ike_peer_state *peer = ike->peers[tunnel];
    ike->now = now;
    if (!peer || !peer_state_is_up(peer) || peer->session->sa->request)
        return false;
    exchange_request_elsewhere(peer->session->sa, paths, count);
    return true;
}

int64_t ike_tick(struct ike *ike, int64_t now)
{
    ike->now = now;
    return timers_run(ike);
}

struct ike_status ike_status(const struct ike *ike, unsigned tunnel)
{
    const struct ike_peer_state *peer = ike->peers[tunnel];
    return peer ? peer->status : (struct ike_status){.problem = "", .suite = ""};
}

struct ike_counters ike_counters(const struct ike *ike)
{
    struct ike_counters counters = ike->counters;
    counters.refusal = ike->refusal;
    return counters;
}
