/* Carries out what decide.c decides. */
#include "services/mesh/forward/forward.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "services/mesh/forward/decide.h"
#include "services/mesh/forward/fragment.h"
#include "services/mesh/forward/icmp.h"
#include "services/mesh/forward/ipedit.h"
#include "services/mesh/forward/srh.h"

/* For each port that packets come from, so that one neighbour cannot use up another's errors, and
 * apart for too-big, on which connections depend (RFC 4443 2.4 f). */
#define ERROR_INTERVAL_MS 10
#define ERROR_BURST 50
#define ERROR_HOP_LIMIT 64
/* The source of errors from a node without an IPv4 address (RFC 9229 3, RFC 7600). */
#define DUMMY_IPV4 ((struct address){AF_INET, {192, 0, 0, 8}})

struct forward_memory {
    atomic_uint_least32_t fragment_id;
    pthread_mutex_t lock;
    int64_t errors_paid_until[FORWARD_SERVICE + 1][2];
    struct reassembly reassembly;
};

/* One call of forward_slow. */
struct slow {
    struct forward_memory *memory;
    const struct forward_table *table;
    unsigned from;
    int64_t now_ms;
    forward_emit *emit;
    void *context;
};

/* Narrows `packet` to the one that was decided on, and makes every change but wrapping. */
static void edit(const struct decision *decision, struct forward_packet *packet)
{
    const struct ipview *view = &decision->view;
    *packet = (struct forward_packet){packet->data + (view->data - packet->data), view->size};
    if (decision->hops)
        ipedit_hop_limit(packet->data, (uint8_t)(view->hop_limit - decision->hops));
    if (decision->segments)
        srh_advance(packet->data, view, srh_left(view) - decision->segments);
    if (decision->congested)
        ipedit_mark_congested(packet->data);
    if (decision->answer_mtu)
        ipedit_clamp_mss(packet->data, view, decision->answer_mtu);
}

static void pass(const struct decision *decision, const struct forward_table *table,
                 struct forward_packet *packet)
{
    edit(decision, packet);
    if (decision->policy)
        srh_wrap(packet, &decision->view, &table->probe, decision->policy);
}

struct forward_verdict forward_step(const struct forward_table *table, unsigned from,
                                    struct forward_packet *packet)
{
    struct decision decision;
    decide_packet(&decision, table, from, packet->data, packet->size);
    if (decision.action == DECISION_DROP)
        return (struct forward_verdict){.port = FORWARD_DROP, .drop = decision.drop};
    if (decision.action != DECISION_PASS)
        return (struct forward_verdict){.port = FORWARD_SLOW};
    bool untouched = decision.view.size == packet->size && !decision.hops && !decision.answer_mtu &&
                     !decision.policy;
    pass(&decision, table, packet);
    return (struct forward_verdict){.port = decision.port, .untouched = untouched};
}

struct forward_memory *forward_memory_new(void)
{
    struct forward_memory *memory = memory_zeroed(sizeof *memory);
    /* So that fragments from before a restart do not join new ones. */
    uint32_t id;
    random_bytes(&id, sizeof id);
    atomic_init(&memory->fragment_id, id);
    pthread_mutex_init(&memory->lock, NULL);
    return memory;
}

void forward_memory_free(struct forward_memory *memory)
{
    if (!memory)
        return;
    pthread_mutex_destroy(&memory->lock);
    free(memory);
}

static void emit_to(const struct slow *slow, unsigned port, const struct forward_packet *packet)
{
    slow->emit(slow->context, (struct forward_verdict){.port = port}, packet);
}

static void emit_drop(const struct slow *slow, enum forward_drop drop,
                      const struct forward_packet *packet)
{
    slow->emit(slow->context, (struct forward_verdict){.port = FORWARD_DROP, .drop = drop}, packet);
}

static bool may_send_error(const struct slow *slow, enum icmp_kind kind)
{
    int64_t *paid_until = &slow->memory->errors_paid_until[slow->from][kind == ICMP_KIND_TOO_BIG];
    pthread_mutex_lock(&slow->memory->lock);
    int64_t next = (*paid_until > slow->now_ms ? *paid_until : slow->now_ms) + ERROR_INTERVAL_MS;
    bool allowed = next <= slow->now_ms + ERROR_BURST * ERROR_INTERVAL_MS;
    if (allowed)
        *paid_until = next;
    pthread_mutex_unlock(&slow->memory->lock);
    return allowed;
}

/* A kernel takes no IPv4 packet from its own address, and may take none from an address that it
 * does not route to the TUN. So towards the host an error comes from the packet's destination. */
static struct address error_source(const struct forward_table *table, const struct ipview *about,
                                   bool for_host)
{
    if (about->ipv6)
        return table->probe;
    if (for_host)
        return bits_address(about->to, false);
    return table->ipv4.family ? table->ipv4 : DUMMY_IPV4;
}

static size_t write_error(const struct forward_table *table, const struct ipview *about,
                          bool for_host, struct icmp_message message, uint8_t out[ICMP_SIZE_MAX])
{
    uint8_t copy[ICMP_SIZE_MAX];
    message.body =
        cursor_over(icmp_sign_probe(about, table->node, copy) ? copy : about->data, about->size);
    struct address from = error_source(table, about, for_host);
    struct address to = bits_address(about->from, about->ipv6);
    return icmp_write(out, &from, &to, ERROR_HOP_LIMIT, &message);
}

/* Tells the sender what became of its packet inside the tunnel (RFC 2473 8). Anyone in the mesh can
 * make such an error up, so it has to be about something that we would steer for our own side. */
static void relay_error(const struct slow *slow, const struct ipview *view)
{
    const struct forward_table *table = slow->table;
    struct icmp_message message = icmp_read(view);
    struct ipview outer, inner;
    if (!icmp_checksum_holds(view) ||
        !ipview_read_quoted(&outer, message.body.next, message.body.left) ||
        !ipview_read_inner(&inner, &outer, true) || !icmp_may_answer(&inner, message.kind) ||
        !table_policy(table, inner.from, inner.to, inner.ipv6) ||
        table_route(table, inner.to, inner.from, inner.ipv6, false).port != FORWARD_HOST)
        return;
    struct icmp_message relayed = {.kind = ICMP_KIND_NO_ROUTE};
    if (message.kind == ICMP_KIND_PROHIBITED) {
        relayed.kind = message.kind;
    } else if (message.kind == ICMP_KIND_TOO_BIG) {
        if (message.value < IPVIEW_MIN_MTU6 || message.value >= TUNNEL_MTU ||
            outer.payload > FORWARD_HEADROOM)
            return;
        relayed =
            (struct icmp_message){.kind = message.kind, .value = message.value - outer.payload};
        if (inner.ipv6 && relayed.value < IPVIEW_MIN_MTU6)
            relayed.value = IPVIEW_MIN_MTU6;
    }
    if (!may_send_error(slow, relayed.kind))
        return;
    uint8_t room[FORWARD_HEADROOM + ICMP_SIZE_MAX];
    struct forward_packet error = {.data = room + FORWARD_HEADROOM};
    error.size = write_error(table, &inner, true, relayed, error.data);
    emit_to(slow, FORWARD_HOST, &error);
}

static void send_error(const struct slow *slow, const struct decision *decision)
{
    if (!may_send_error(slow, decision->error))
        return;
    uint8_t room[FORWARD_HEADROOM + ICMP_SIZE_MAX];
    struct forward_packet error = {.data = room + FORWARD_HEADROOM};
    struct icmp_message message = {.kind = decision->error, .value = decision->error_value};
    bool for_host = slow->from == FORWARD_HOST;
    error.size = write_error(slow->table, &decision->view, for_host, message, error.data);
    if (for_host) {
        emit_to(slow, FORWARD_HOST, &error);
        return;
    }
    struct decision way;
    decide_packet(&way, slow->table, FORWARD_SERVICE, error.data, error.size);
    if (way.action == DECISION_PASS)
        emit_to(slow, way.port, &error);
    else if (way.action == DECISION_RELAY_ERROR)
        relay_error(slow, &way.view);
}

static void split(const struct slow *slow, const struct decision *decision,
                  struct forward_packet *packet)
{
    edit(decision, packet);
    uint8_t room[FORWARD_HEADROOM + TUNNEL_MTU], *out = room + FORWARD_HEADROOM;
    size_t offset = 0;
    for (size_t size; (size = fragment_ipv4(&decision->view, decision->mtu, &offset, out));) {
        struct forward_packet piece = {out, size};
        struct ipview view;
        if (decision->policy && ipview_read(&view, out, size))
            srh_wrap(&piece, &view, &slow->table->probe, decision->policy);
        emit_to(slow, decision->port, &piece);
    }
    if (!offset)
        emit_drop(slow, FORWARD_MALFORMED, packet);
}

static void split_wrapped(const struct slow *slow, const struct decision *decision,
                          struct forward_packet *packet)
{
    pass(decision, slow->table, packet);
    struct ipview outer;
    if (!ipview_read(&outer, packet->data, packet->size))
        abort();
    uint32_t id = atomic_fetch_add_explicit(&slow->memory->fragment_id, 1, memory_order_relaxed);
    uint8_t room[FORWARD_HEADROOM + TUNNEL_MTU], *out = room + FORWARD_HEADROOM;
    for (size_t offset = 0, size; (size = fragment_wrapped(&outer, TUNNEL_MTU, id, &offset, out));)
        emit_to(slow, decision->port, &(struct forward_packet){out, size});
}

static void carry_out(const struct slow *slow, const struct decision *decision,
                      struct forward_packet *packet)
{
    switch (decision->action) {
    case DECISION_PASS:
        pass(decision, slow->table, packet);
        emit_to(slow, decision->port, packet);
        break;
    case DECISION_REFUSE:
        send_error(slow, decision);
        emit_drop(slow, decision->drop, packet);
        break;
    case DECISION_DROP:
        emit_drop(slow, decision->drop, packet);
        break;
    case DECISION_SPLIT:
        split(slow, decision, packet);
        break;
    case DECISION_SPLIT_WRAP:
        split_wrapped(slow, decision, packet);
        break;
    case DECISION_RELAY_ERROR:
        relay_error(slow, &decision->view);
        break;
    case DECISION_REASSEMBLE:
        abort(); /* forward_slow has done it, and what was inside is never for a SID */
    }
}

static void reassemble(const struct slow *slow, const struct ipview *view,
                       const struct forward_packet *fragment)
{
    uint8_t room[FORWARD_HEADROOM + TUNNEL_MTU], *out = room + FORWARD_HEADROOM;
    pthread_mutex_lock(&slow->memory->lock);
    struct reassembly_result result =
        fragment_reassemble(&slow->memory->reassembly, view, slow->now_ms, out);
    pthread_mutex_unlock(&slow->memory->lock);
    while (result.dropped--)
        emit_drop(slow, FORWARD_FRAGMENTS, fragment);
    if (!result.size)
        return;
    struct decision decision;
    decide_reassembled(&decision, slow->table, slow->from, out, result.size);
    carry_out(slow, &decision, &(struct forward_packet){out, result.size});
}

void forward_slow(struct forward_memory *memory, const struct forward_table *table, unsigned from,
                  struct forward_packet *packet, int64_t now_ms, forward_emit *emit, void *context)
{
    struct slow slow = {memory, table, from, now_ms, emit, context};
    struct decision decision;
    decide_packet(&decision, table, from, packet->data, packet->size);
    if (decision.action == DECISION_REASSEMBLE)
        reassemble(&slow, &decision.view, packet);
    else
        carry_out(&slow, &decision, packet);
}

const char *forward_drop_name(enum forward_drop drop)
{
    static const char *const names[FORWARD_DROPS] = {
        [FORWARD_MALFORMED] = "malformed", [FORWARD_NO_ROUTE] = "no_route",
        [FORWARD_HOP_LIMIT] = "hop_limit", [FORWARD_TOO_BIG] = "too_big",
        [FORWARD_FORBIDDEN] = "forbidden", [FORWARD_FRAGMENTS] = "fragments",
        [FORWARD_SPOOFED] = "spoofed",     [FORWARD_SCOPE] = "link_local",
    };
    return names[drop];
}
