#include "services/transfer/wire/meter.h"

void meter_enter(struct meter *meter)
{
    pthread_mutex_lock(&meter->lock);
    unsigned streams = ++meter->streams;
    if (streams > meter->most_streams)
        meter->most_streams = streams;
    pthread_mutex_unlock(&meter->lock);
}

void meter_add_waits(struct meter *meter, struct meter_life *life, const struct msg_waits *waits,
                     bool from_peer)
{
    life->total += waits->total;
    life->writing += waits->destination;
    pthread_mutex_lock(&meter->lock);
    if (life->total > meter->longest)
        meter->longest = life->total;
    if (life->writing > meter->most_writing)
        meter->most_writing = life->writing;
    struct msg_waits *sum = from_peer ? &meter->far : &meter->near;
    sum->total += waits->total;
    sum->source += waits->source;
    sum->destination += waits->destination;
    sum->limit += waits->limit;
    sum->cpu += waits->cpu;
    pthread_mutex_unlock(&meter->lock);
}

static double share(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* Streams queue up behind whatever is slowest, so that shows as most of their time. The processor
 * comes before the disks because a call that waits for a core looks like a slow disk. */
const char *meter_verdict(struct meter *meter)
{
    pthread_mutex_lock(&meter->lock);
    struct msg_waits near = meter->near, far = meter->far;
    double last_writer = share(meter->most_writing, meter->longest);
    pthread_mutex_unlock(&meter->lock);
    double source = share(near.source, near.total) + share(far.source, far.total);
    double destination = share(near.destination, near.total) + share(far.destination, far.total);
    if (share(near.limit, near.total) + share(far.limit, far.total) > 0.5)
        return "limit";
    if (share(near.cpu, near.total) > 0.5 || share(far.cpu, far.total) > 0.5)
        return "cpu";
    if (source > 0.5 || destination > 0.5)
        return source > destination ? "source disk" : "destination disk";
    /* Streams whose chunks were written first stand idle while the rest wait for the disk. */
    return last_writer > 0.5 ? "destination disk" : "network";
}

/* Either the thread filled a core, or the machine was full and this process had a real part in
 * that: others' load does not limit a job that hardly runs. */
bool meter_cpu_was_short(struct load before, struct load after, uint64_t ns)
{
    uint64_t all = after.machine_all - before.machine_all;
    return share(after.thread - before.thread, ns) > 0.8 ||
           (share(after.machine_busy - before.machine_busy, all) > 0.75 &&
            share(after.process - before.process, all) > 0.15);
}
