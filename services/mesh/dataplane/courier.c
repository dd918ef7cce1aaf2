#include "services/mesh/dataplane/courier.h"

#include <errno.h>

#define UDP_BATCHES_RETRY_NS INT64_C(10000000000)
#define SOURCE_RETRY_NS INT64_C(1000000000)

/* What one try goes without. */
struct manner {
    size_t refused_step;
    bool sourceless;
};

void courier_init(struct courier *courier, const struct tunnel_path *path)
{
    *courier = (struct courier){.path = {path->remote, path->port, path->local, path->index}};
}

static struct manner recall(const struct courier *courier, const struct udp_port *port,
                            int64_t now_ns)
{
    size_t step = now_ns < courier->refused_until_ns ? courier->refused_step : SIZE_MAX;
    return (struct manner){port->has_gso ? step : 0, now_ns < courier->sourceless_until_ns};
}

static void learn(struct courier *courier, struct manner before, struct manner now,
                  struct tally *tally, int64_t now_ns)
{
    if (now.refused_step != before.refused_step) {
        courier->refused_step = now.refused_step;
        courier->refused_until_ns = now_ns + UDP_BATCHES_RETRY_NS;
        tally_add(tally, TALLY_OFFLOADS_REFUSED, 1);
    }
    if (now.sourceless != before.sourceless)
        courier->sourceless_until_ns = now_ns + SOURCE_RETRY_NS;
}

static size_t couple(struct courier_load load, size_t refused_step, struct udp_batch *batches)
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

static size_t unload(struct courier_load *load, const struct udp_batch *udp_batch)
{
    size_t count = udp_batch->size > udp_batch->step
                       ? (udp_batch->size + udp_batch->step - 1) / udp_batch->step
                       : 1;
    *load = (struct courier_load){load->bytes + udp_batch->size, load->sizes + count,
                                  load->count - count};
    return count;
}

/* A path narrower than the datagrams, or a device that cannot finish their checksums. */
static bool may_be_the_udp_batch(int cause)
{
    return cause == EINVAL || cause == EMSGSIZE || cause == EIO;
}

static bool may_be_the_source(int cause)
{
    return cause == EINVAL || cause == ENETUNREACH || cause == EADDRNOTAVAIL || cause == ENODEV;
}

/* One errno has several causes, so only a change that then works is remembered. */
void courier_send(struct courier *courier, const struct udp_port *port, int fd,
                  struct courier_load *load, struct tally *tally, int64_t now_ns)
{
    struct manner known = recall(courier, port, now_ns), trying = known;
    while (load->count) {
        struct udp_batch batches[UDP_BATCHES_MAX];
        struct udp_path path = courier->path;
        if (trying.sourceless)
            path.local.family = 0;
        size_t count = couple(*load, trying.refused_step, batches);
        size_t sent = udp_send(port, fd, &path, batches, count);
        if (sent) {
            learn(courier, known, trying, tally, now_ns);
            known = trying;
            for (size_t i = 0; i < sent && i < count; i++)
                unload(load, &batches[i]);
        } else if (errno == EAGAIN) {
            return;
        } else if (batches[0].size > batches[0].step && may_be_the_udp_batch(errno)) {
            trying.refused_step = batches[0].step;
        } else if (path.local.family && may_be_the_source(errno)) {
            trying = (struct manner){known.refused_step, true};
        } else {
            tally_add(tally, TALLY_SEND_FAILED, unload(load, &batches[0]));
        }
    }
}
