/* Behind the encryption: a script that drives two engines and puts its own payloads into their
 * messages. Each step is an action, a number, a payload type, two bytes of size and the payloads.
 */
#include "tests/fuzz/fuzz.h"

#define ikenet_check(claim) fuzz_assert(claim)
#include "tests/unit/mesh/ikenet.h"

#include "services/mesh/ike/sa.h"

#define STEPS_MAX 24

enum action {
    REPLACE, /* the payloads of the message that is sent after `number` others */
    WAIT,
    REKEY_CHILD,
    REKEY_IKE,
    REQUEST, /* of the script's own, on one of a node's SAs */
    DIAL,    /* the responder wants cookies for 10 ms times the payload type */
    LOSE,
    CRASH,
    ACTIONS,
};

static const uint8_t story[] = {DIAL,        0, 0, 0, 0, WAIT, 1, 0, 0, 0, REKEY_CHILD, 0, 0, 0, 0,
                                REKEY_CHILD, 1, 0, 0, 0, WAIT, 1, 0, 0, 0, REKEY_IKE,   0, 0, 0, 0,
                                REKEY_IKE,   1, 0, 0, 0, WAIT, 1, 0, 0, 0};

static struct {
    unsigned countdown; /* 0 for none */
    uint8_t first;
    struct cursor plain;
} replacement;
static unsigned seeded;

static struct sa *sender_of(const struct flight *flight, struct header *header)
{
    fuzz_assert(payloads_read_header(cursor_over(flight->bytes, flight->size), header));
    if (header->exchange == EXCHANGE_INIT && header->first != PAYLOAD_SK)
        return NULL;
    return sa_find(flight->from->ike,
                   header->flags & FLAG_INITIATOR ? header->spi_i : header->spi_r);
}

/* It goes in fragments if it is long. */
static void send_sealed(struct net *net, struct flight envelope, struct envelope_key key,
                        const struct header *header, struct cursor plain)
{
    struct buffer sealed = {0};
    envelope_seal(&key, header, plain, IKE_DATAGRAM_IPV4, &sealed);
    for (struct cursor rest = cursor_over(sealed.data, sealed.size); rest.left;) {
        envelope.size = cursor_number(&rest, 2);
        struct flight *flight = memory_zeroed(sizeof *flight + envelope.size);
        *flight = envelope;
        cursor_copy(&rest, flight->bytes, flight->size);
        ikenet_launch(net, flight);
        free(flight);
    }
    buffer_free(&sealed);
}

static bool replace(struct net *net, struct flight *flight)
{
    struct header header;
    struct sa *sa = sender_of(flight, &header);
    if (!sa || !replacement.countdown || --replacement.countdown)
        return true;
    header.first = replacement.first;
    send_sealed(net, *flight, sa->out, &header, replacement.plain);
    return false;
}

static void request(struct net *net, unsigned number, uint8_t first, struct cursor plain)
{
    unsigned node = number % 2;
    struct sa *sa = TAILQ_FIRST(&ikenet_party(net, node, !node)->sas);
    for (unsigned skip = number / 8 % 4; sa && skip; skip--)
        sa = TAILQ_NEXT(sa, link);
    if (!sa || !sa->in.cipher)
        return;
    struct header header = {sa->spi_i,
                            sa->spi_r,
                            first,
                            .exchange = EXCHANGE_AUTH + number / 2 % 4,
                            .flags = sa->initiator ? 0 : FLAG_INITIATOR,
                            .id = sa->answered};
    struct flight envelope = {.source = net->nodes[!node].address, .to = ikenet_path(node + 1)};
    send_sealed(net, envelope, sa->in, &header, plain);
}

static void step(struct net *net, struct cursor *script)
{
    enum action action = cursor_number(script, 1) % ACTIONS;
    unsigned number = cursor_number(script, 1), node = number % 2;
    uint8_t first = cursor_number(script, 1);
    size_t size = cursor_number(script, 2);
    size = size < script->left ? size : script->left;
    struct cursor plain = cursor_over(cursor_take(script, size), size);
    struct session *session = ikenet_party(net, node, !node)->session;
    if (action == REPLACE) {
        replacement.countdown = number + 1;
        replacement.first = first;
        replacement.plain = plain;
    } else if (action == WAIT) {
        ikenet_run(net, number * 100 + first);
    } else if ((action == REKEY_CHILD || action == REKEY_IKE) && session) {
        *(action == REKEY_IKE ? &session->sa->rekey_at : &session->sender->rekey_at) = net->now;
        net->nodes[node].wake = net->now;
    } else if (action == REQUEST) {
        request(net, number, first, plain);
    } else if (action == DIAL) {
        struct tunnel_path path = ikenet_path(2 - node);
        net->nodes[!node].ike->doorman.unproven.full_at =
            net->now + first * 10 + (IKE_UNPROVEN_BURST - 1) * IKE_UNPROVEN_EVERY_MS;
        ike_initiate(net->nodes[node].ike, !node, &path, 1, net->now);
        net->nodes[node].wake = net->now;
    } else if (action == LOSE) {
        net->loss = number;
    } else if (action == CRASH) {
        ikenet_crash(net, node);
    }
}

static void play(struct cursor script, bool (*tap)(struct net *, struct flight *))
{
    struct net *net = ikenet_new(1);
    net->tap = tap;
    replacement.countdown = 0;
    for (unsigned steps = 0; script.left && steps < STEPS_MAX; steps++)
        step(net, &script);
    ikenet_run(net, 2 * (IKE_REPLACED_MS + IKE_REQUEST_MS));
    /* Whatever was said, nothing is kept for ever but one session. */
    for (unsigned node = 0; node < 2; node++) {
        struct party *party = ikenet_party(net, node, !node);
        fuzz_assert(!party->spare && !ike_counters(party->ike).half_open);
        fuzz_assert(party->session || TAILQ_EMPTY(&party->sas));
    }
    ikenet_free(net);
}

/* Each message of the story makes two seeds: one replaces it, and one says it again at the end. */
static bool keep_as_seed(struct net *net, struct flight *flight)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct header header;
    struct envelope opened;
    struct sa *sa = sender_of(flight, &header);
    if (!sa || net->now > IKENET_START + 1000)
        return true;
    fuzz_assert(envelope_open(&sa->out, &header, space, &opened));
    for (unsigned again = 0; again < 2; again++) {
        uint8_t head[5] = {again ? REQUEST : REPLACE,
                           again ? 2u * (header.exchange - EXCHANGE_AUTH) : seeded++, opened.first};
        draft_store(head + 3, opened.plain.left, 2);
        struct buffer seed = {0};
        buffer_add(&seed, story, again ? sizeof story : 0);
        buffer_add(&seed, head, sizeof head);
        buffer_add(&seed, opened.plain.next, opened.plain.left);
        buffer_add(&seed, story, again ? 0 : sizeof story);
        fuzz_seed(seed.data, seed.size);
        buffer_free(&seed);
    }
    return true;
}

void fuzz_seeds(void)
{
    play(cursor_over(story, sizeof story), keep_as_seed);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    play(cursor_over(bytes, size), replace);
}
