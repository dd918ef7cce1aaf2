/* An input is a packet for the service while a probe is out. The probe's token replaces TOKEN in it
 * and its checksum is put right, so that the fuzzer gets behind both. */
#include <string.h>

#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/srh.h"
#include "services/mesh/probe.h"
#include "tests/fuzz/fuzz.h"

#define TOKEN 0x544f4b454e544f4bu

static const struct address self = {AF_INET6, {0xfd, 0xf4, 0, 0xa, [15] = 2}};
static const struct address other = {AF_INET6, {0xfd, 0xf4, 0, 0xb, [15] = 2}};
static struct loop *loop;
static uint8_t sent[TUNNEL_MTU];
static size_t sent_size;

void dataplane_send_routed(struct dataplane *plane, const uint8_t *packet, size_t size)
{
    (void)plane;
    struct ipview view;
    fuzz_assert(size <= sizeof sent && ipview_read(&view, packet, size) && view.size == size);
    fuzz_assert(icmp_checksum_holds(&view) && bits_equal(view.from, bits_of(&self)));
    memcpy(sent, packet, sent_size = size);
}

static void seed_answers(const struct address *from, const struct address *to)
{
    uint8_t room[FORWARD_HEADROOM + ICMP_SIZE_MAX], out[ICMP_SIZE_MAX];
    struct forward_packet request = {.data = room + FORWARD_HEADROOM};
    struct ipview view;
    request.size = icmp_write_probe(request.data, to, from, 1, TOKEN);
    fuzz_seed(request.data, request.size);
    fuzz_assert(ipview_read(&view, request.data, request.size));
    struct icmp_message answer = {ICMP_KIND_REPLY, 0, icmp_read(&view).body};
    fuzz_seed(out, icmp_write(out, to, from, 64, &answer));
    answer = (struct icmp_message){ICMP_KIND_EXPIRED, 0, cursor_over(request.data, request.size)};
    fuzz_seed(out, icmp_write(out, to, from, 64, &answer));
    srh_wrap(&request, &view, &self, &(struct forward_policy){.segments = {other}, 1});
    answer.body = cursor_over(request.data, request.size);
    fuzz_seed(out, icmp_write(out, &other, &self, 64, &answer));
}

void fuzz_seeds(void)
{
    fuzz_assert((loop = loop_new(&(struct error){0})));
    seed_answers(&self, &other);
    seed_answers(&(struct address){AF_INET, {10, 0, 0, 1}},
                 &(struct address){AF_INET, {10, 0, 0, 2}});
}

static void on_result(void *context, const struct probe_result *result)
{
    ++*(unsigned *)context;
    fuzz_assert(result->outcome == PROBE_CANCELLED ||
                (result->answer.kind >= ICMP_KIND_REPLY && result->rtt_ms >= 0));
}

static void seal(uint8_t *packet, size_t size)
{
    for (size_t i = 0; i + 8 <= size; i++) {
        if (be_get64(packet + i) == TOKEN)
            memcpy(packet + i, sent + sent_size - 16, 8);
    }
    struct ipview view;
    if (!ipview_read(&view, packet, size) || view.size - view.payload < 4)
        return;
    size_t length = view.size - view.payload;
    uint64_t sum = view.ipv6 ? checksum_pseudo(packet, IPPROTO_ICMPV6, length) : 0;
    be_put16(packet + view.payload + 2, 0);
    be_put16(packet + view.payload + 2,
             checksum_finish(checksum_add(sum, packet + view.payload, length)));
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    unsigned results = 0;
    struct probe *probe = probe_new(loop, NULL, &self);
    struct probe_request request = {self, other, .hop_limit = 1, .timeout_ms = 1000};
    fuzz_assert(probe_send(probe, &request, on_result, &results));
    uint8_t *packet = arena_alloc(arena, size);
    if (size)
        memcpy(packet, bytes, size);
    seal(packet, size);
    for (unsigned copies = 0; copies < 2; copies++) {
        sent_size = 0;
        probe_receive(probe, packet, size, 0);
        fuzz_assert(sent_size <= size);
    }
    probe_free(probe);
    fuzz_assert(results == 1);
}
