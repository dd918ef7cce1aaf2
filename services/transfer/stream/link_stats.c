#include "services/transfer/stream/link_stats.h"

void link_stats_enter(struct link_stats *stats)
{
    pthread_mutex_lock(&stats->lock);
    unsigned streams = ++stats->streams;
    if (streams > stats->most_streams)
        stats->most_streams = streams;
    pthread_mutex_unlock(&stats->lock);
}

void link_stats_add_waits(struct link_stats *stats, struct link_stats_life *life,
                          const struct msg_waits *waits, bool from_peer)
{
    life->total += waits->total;
    life->writing += waits->destination;
    pthread_mutex_lock(&stats->lock);
    if (life->total > stats->longest)
        stats->longest = life->total;
    if (life->writing > stats->most_writing)
        stats->most_writing = life->writing;
    struct msg_waits *sum = from_peer ? &stats->far : &stats->near;
    sum->total += waits->total;
    sum->source += waits->source;
    sum->destination += waits->destination;
    sum->limit += waits->limit;
    sum->cpu += waits->cpu;
    pthread_mutex_unlock(&stats->lock);
}

uint64_t link_stats_saved(const struct link_stats *stats)
{
    int64_t saved = stats->saved;
    return saved > 0 ? (uint64_t)saved : 0;
}

static double share(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* Streams queue up behind whatever is slowest, so that shows as most of their time. The processor
 * comes before the disks because a call that waits for a core looks like a slow disk. */
enum bottleneck link_stats_verdict(struct link_stats *stats)
{
    pthread_mutex_lock(&stats->lock);
    struct msg_waits near = stats->near, far = stats->far;
    double last_writer = share(stats->most_writing, stats->longest);
    pthread_mutex_unlock(&stats->lock);
    double source = share(near.source, near.total) + share(far.source, far.total);
    double destination = share(near.destination, near.total) + share(far.destination, far.total);
    if (share(near.limit, near.total) + share(far.limit, far.total) > 0.5)
        return BOTTLENECK_LIMIT;
    if (share(near.cpu, near.total) > 0.5 || share(far.cpu, far.total) > 0.5)
        return BOTTLENECK_CPU;
    if (source > 0.5 || destination > 0.5)
        return source > destination ? BOTTLENECK_SOURCE_DISK : BOTTLENECK_DESTINATION_DISK;
    /* Streams whose chunks were written first stand idle while the rest wait for the disk. */
    return last_writer > 0.5 ? BOTTLENECK_DESTINATION_DISK : BOTTLENECK_NETWORK;
}

/* Either the thread filled a core, or the machine was full and this process had a real part in
 * that: others' load does not limit a job that hardly runs. */
bool link_stats_cpu_was_short(struct machine_load before, struct machine_load after, uint64_t ns)
{
    uint64_t all = after.machine_all - before.machine_all;
    return share(after.thread - before.thread, ns) > 0.8 ||
           (share(after.machine_busy - before.machine_busy, all) > 0.75 &&
            share(after.process - before.process, all) > 0.15);
}

bool link_stats_has_spare_streams(struct link_stats *stats)
{
    pthread_mutex_lock(&stats->lock);
    bool spare = stats->compressors && stats->compressors < stats->streams;
    pthread_mutex_unlock(&stats->lock);
    return spare;
}
