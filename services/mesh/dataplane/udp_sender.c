#include "services/mesh/dataplane/udp_sender.h"

#include <errno.h>

#define GSO_RETRY_NS INT64_C(10000000000)
#define SOURCE_RETRY_NS INT64_C(1000000000)

/* What one try does without: GSO from this datagram size up, and the chosen source address. */
struct fallback {
    size_t refused_step;
    bool sourceless;
};

void udp_sender_init(struct udp_sender *sender, const struct tunnel_path *path)
{
    *sender =
        (struct udp_sender){.path = {path->remote, path->port, path->local, .index = path->index}};
}

static struct fallback known_fallback(const struct udp_sender *sender, const struct udp_port *port,
                                      int64_t now_ns)
{
    size_t step = now_ns < sender->refused_until_ns ? sender->refused_step : SIZE_MAX;
    return (struct fallback){port->has_gso ? step : 0, now_ns < sender->sourceless_until_ns};
}

static void remember_fallback(struct udp_sender *sender, struct fallback before,
                              struct fallback now, struct counters *counters, int64_t now_ns)
{
    if (now.refused_step != before.refused_step) {
        sender->refused_step = now.refused_step;
        sender->refused_until_ns = now_ns + GSO_RETRY_NS;
        counters_add(counters, COUNTER_OFFLOADS_REFUSED, 1);
    }
    if (now.sourceless != before.sourceless)
        sender->sourceless_until_ns = now_ns + SOURCE_RETRY_NS;
}

/* One call gives all its datagrams the same ECN field. */
static struct udp_sender_load with_first_ecn(struct udp_sender_load load)
{
    for (size_t i = 1; load.ecn && i < load.count; i++)
        if (load.ecn[i] != load.ecn[0])
            load.count = i;
    return load;
}

static size_t make_batches(struct udp_sender_load load, size_t refused_step,
                           struct udp_batch *batches)
{
    size_t count = 0, next = 0;
    do {
        size_t step = load.sizes[next], size = step;
        size_t end = next + (step < refused_step ? UDP_BATCH_DATAGRAMS : 1);
        for (next++; next < end && next < load.count && load.sizes[next - 1] == step &&
                     load.sizes[next] <= step && size + load.sizes[next] <= UDP_BATCH_BYTES;
             next++)
            size += load.sizes[next];
        batches[count++] = (struct udp_batch){load.bytes, size, step};
        load.bytes += size;
    } while (next < load.count && count < UDP_BATCHES_MAX);
    return count;
}

static size_t skip_batch(struct udp_sender_load *load, const struct udp_batch *batch)
{
    size_t count = batch->size > batch->step ? (batch->size + batch->step - 1) / batch->step : 1;
    udp_sender_skip(load, count, batch->size);
    return count;
}

/* A path narrower than the datagrams, or a device that cannot finish their checksums. */
static bool may_be_gso_error(int cause)
{
    return cause == EINVAL || cause == EMSGSIZE || cause == EIO;
}

static bool may_be_source_error(int cause)
{
    return cause == EINVAL || cause == ENETUNREACH || cause == EADDRNOTAVAIL || cause == ENODEV;
}

/* One errno has several causes, so only a change that then works is remembered. */
void udp_sender_send(struct udp_sender *sender, const struct udp_port *port, int fd,
                     struct udp_sender_load *load, struct counters *counters, int64_t now_ns)
{
    struct fallback known = known_fallback(sender, port, now_ns), trying = known;
    while (load->count) {
        struct udp_batch batches[UDP_BATCHES_MAX];
        struct udp_path path = sender->path;
        if (trying.sourceless)
            path.local.family = 0;
        path.ecn = load->ecn ? load->ecn[0] : 0;
        size_t count = make_batches(with_first_ecn(*load), trying.refused_step, batches);
        size_t sent = udp_send(port, fd, &path, batches, count);
        if (sent) {
            remember_fallback(sender, known, trying, counters, now_ns);
            known = trying;
            for (size_t i = 0; i < sent && i < count; i++)
                skip_batch(load, &batches[i]);
        } else if (errno == EAGAIN) {
            return;
        } else if (batches[0].size > batches[0].step && may_be_gso_error(errno)) {
            trying.refused_step = batches[0].step;
        } else if (path.local.family && may_be_source_error(errno)) {
            trying = (struct fallback){known.refused_step, true};
        } else {
            counters_add(counters, COUNTER_SEND_FAILED, skip_batch(load, &batches[0]));
        }
    }
}
