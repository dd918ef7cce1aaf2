/* Behind the encryption: a script that drives two engines and puts its own payloads into their
 * messages. Each step is an action, a number, a payload type, two bytes of size and the payloads.
 */
#include "tests/fuzz/fuzz.h"

#define ike_sim_check(claim) fuzz_assert(claim)
#include "tests/unit/mesh/ike_sim.h"

#include "services/mesh/ike/sa.h"
#include "tests/unit/mesh/kem_standin.h"

#define STEPS_MAX 24

enum action {
    REPLACE, /* the payloads of the message that is sent after `number` others */
    WAIT,
    REKEY_CHILD,
    REKEY_IKE,
    REQUEST,  /* of the script's own, on one of a node's SAs */
    INITIATE, /* the responder wants cookies for 10 ms times the payload type */
    LOSE,
    CRASH,
    CLASSIC, /* a node does without ML-KEM from now on */
    ACTIONS,
};

static const uint8_t usual_script[] = {
    INITIATE, 0, 0, 0, 0, WAIT,      1, 0, 0, 0, REKEY_CHILD, 0, 0, 0, 0, REKEY_CHILD, 1, 0, 0, 0,
    WAIT,     1, 0, 0, 0, REKEY_IKE, 0, 0, 0, 0, REKEY_IKE,   1, 0, 0, 0, WAIT,        1, 0, 0, 0};

static struct {
    unsigned countdown; /* 0 for none */
    uint8_t first;
    struct cursor plain;
} replacement;
static unsigned seeded;

static struct sa *sender_of(const struct packet *packet, struct header *header)
{
    fuzz_assert(payloads_read_header(cursor_over(packet->bytes, packet->size), header));
    if (header->exchange == EXCHANGE_INIT && header->first != PAYLOAD_SK)
        return NULL;
    return sa_find(packet->from->ike,
                   header->flags & FLAG_INITIATOR ? header->spi_i : header->spi_r);
}

/* It goes in fragments if it is long. */
static void send_sealed(struct net *net, struct packet addressed, struct sk_payload_key key,
                        const struct header *header, struct cursor plain)
{
    struct buffer sealed = {0};
    sk_payload_seal(&key, header, plain, IKE_DATAGRAM_IPV6, &sealed);
    for (struct cursor rest = cursor_over(sealed.data, sealed.size); rest.left;) {
        addressed.size = cursor_number(&rest, 2);
        struct packet *packet = memory_zeroed(sizeof *packet + addressed.size);
        *packet = addressed;
        cursor_copy(&rest, packet->bytes, packet->size);
        ike_sim_transmit(net, packet);
        free(packet);
    }
    buffer_free(&sealed);
}

static bool replace(struct net *net, struct packet *packet)
{
    struct header header;
    struct sa *sa = sender_of(packet, &header);
    if (!sa || !replacement.countdown || --replacement.countdown)
        return true;
    header.first = replacement.first;
    send_sealed(net, *packet, sa->out, &header, replacement.plain);
    return false;
}

static void request(struct net *net, unsigned number, uint8_t first, struct cursor plain)
{
    unsigned node = number % 2;
    struct sa *sa = TAILQ_FIRST(&ike_sim_peer(net, node, !node)->sas);
    for (unsigned skip = number / 8 % 4; sa && skip; skip--)
        sa = TAILQ_NEXT(sa, link);
    if (!sa || !sa->in.cipher)
        return;
    struct header header = {sa->spi_i,
                            sa->spi_r,
                            first,
                            .exchange = number & 32 ? EXCHANGE_INTERMEDIATE + number / 2 % 2
                                                    : EXCHANGE_AUTH + number / 2 % 4,
                            .flags = sa->initiator ? 0 : FLAG_INITIATOR,
                            .id = sa->next_id_in};
    struct packet addressed = {.source = net->nodes[!node].address, .to = ike_sim_path(node + 1)};
    send_sealed(net, addressed, sa->in, &header, plain);
}

static void step(struct net *net, struct cursor *script)
{
    enum action action = cursor_number(script, 1) % ACTIONS;
    unsigned number = cursor_number(script, 1), node = number % 2;
    uint8_t first = cursor_number(script, 1);
    size_t size = cursor_number(script, 2);
    size = size < script->left ? size : script->left;
    struct cursor plain = cursor_over(cursor_take(script, size), size);
    struct session *session = ike_sim_peer(net, node, !node)->session;
    if (action == REPLACE) {
        replacement.countdown = number + 1;
        replacement.first = first;
        replacement.plain = plain;
    } else if (action == WAIT) {
        ike_sim_run(net, number * 100 + first);
    } else if ((action == REKEY_CHILD || action == REKEY_IKE) && session) {
        *(action == REKEY_IKE ? &session->sa->rekey_at : &session->sender->rekey_at) = net->now;
        net->nodes[node].wake = net->now;
    } else if (action == REQUEST) {
        request(net, number, first, plain);
    } else if (action == INITIATE) {
        struct tunnel_path path = ike_sim_path(2 - node);
        net->nodes[!node].ike->dos_guard.cookieless.full_at =
            net->now + first * 10 + (IKE_COOKIELESS_RATE.burst - 1) * IKE_COOKIELESS_RATE.every_ms;
        ike_initiate(net->nodes[node].ike, !node, &path, 1, net->now);
        net->nodes[node].wake = net->now;
    } else if (action == LOSE) {
        net->loss = number;
    } else if (action == CRASH) {
        ike_sim_crash(net, node);
    } else if (action == CLASSIC) {
        net->nodes[node].ike->algorithms.hybrid = false;
    }
}

static void play(struct cursor script, bool (*tap)(struct net *, struct packet *))
{
    struct net *net = ike_sim_new(1);
    net->tap = tap;
    replacement.countdown = 0;
    for (unsigned steps = 0; script.left && steps < STEPS_MAX; steps++)
        step(net, &script);
    /* A replacement may hit a late liveness check, and what that ends needs its time too. */
    if (replacement.countdown)
        ike_sim_run(net, 2 * (IKE_REKEYED_MS + IKE_REQUEST_MS));
    replacement.countdown = 0;
    ike_sim_run(net, 2 * (IKE_REKEYED_MS + IKE_REQUEST_MS));
    /* Whatever was said, nothing is kept for ever but one session. */
    for (unsigned node = 0; node < 2; node++) {
        struct ike_peer_state *peer = ike_sim_peer(net, node, !node);
        fuzz_assert(!peer->spare && !ike_counters(peer->ike).half_open);
        fuzz_assert(peer->session || TAILQ_EMPTY(&peer->sas));
    }
    ike_sim_free(net);
}

/* Each message of the script makes two seeds: one replaces it, and one sends it again at the
 * end. */
static bool keep_as_seed(struct net *net, struct packet *packet)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    static struct sk_payload_fragments fragments;
    struct header header;
    struct sk_payload opened;
    struct sa *sa = sender_of(packet, &header);
    if (!sa || net->now > IKE_SIM_START + 1000)
        return true;
    fuzz_assert(sk_payload_open(&sa->out, &header, space, &opened));
    if (opened.total && !sk_payload_reassemble(&fragments, &opened, space)) {
        seeded++;
        return true;
    }
    unsigned exchange = header.exchange >= EXCHANGE_INTERMEDIATE
                            ? 32 + 2u * (header.exchange - EXCHANGE_INTERMEDIATE)
                            : 2u * (header.exchange - EXCHANGE_AUTH);
    for (unsigned again = 0; again < 2; again++) {
        uint8_t head[5] = {again ? REQUEST : REPLACE, again ? exchange : seeded++, opened.first};
        payloads_store(head + 3, opened.plain.left, 2);
        struct buffer seed = {0};
        buffer_add(&seed, usual_script, again ? sizeof usual_script : 0);
        buffer_add(&seed, head, sizeof head);
        buffer_add(&seed, opened.plain.next, opened.plain.left);
        buffer_add(&seed, usual_script, again ? 0 : sizeof usual_script);
        fuzz_seed(seed.data, seed.size);
        buffer_free(&seed);
    }
    return true;
}

void fuzz_seeds(void)
{
    ike_sim_hybrid = true;
    play(cursor_over(usual_script, sizeof usual_script), keep_as_seed);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    play(cursor_over(bytes, size), replace);
}
