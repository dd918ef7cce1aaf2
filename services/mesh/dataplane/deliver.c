#include "services/mesh/dataplane/deliver.h"

#include <errno.h>

#include "services/mesh/dataplane/merge.h"

#define SEARCH_MAX 64 /* other flows' packets to look past for a flow's next */

static bool write_merged(struct dataplane *plane, struct merge *merge)
{
    size_t pieces = merge_finish(merge);
    return writev(plane->tun.writer, merge->pieces, (int)pieces) >= 0;
}

static size_t write_singly(struct dataplane *plane, const struct outlet_packet *packets,
                           size_t count)
{
    size_t written = 0;
    for (size_t i = 0; i < count; i++) {
        struct merge merge;
        merge_start(&merge, packets[i].data, packets[i].size, false, false);
        written += write_merged(plane, &merge);
    }
    return written;
}

/* Moves the first packet, and those that join it, from `packets` to `joined`. */
static void gather(struct dataplane *plane, struct merge *merge, struct outlet_packet *packets,
                   size_t count, struct outlet_packet *joined)
{
    merge_start(merge, packets->data, packets->size, plane->merges_tcp, plane->merges_udp);
    joined[0] = packets[0];
    for (size_t i = 1, passed = 0; i < count && !merge->closed && passed < SEARCH_MAX; i++) {
        if (packets[i].flow != packets->flow || !packets[i].data) {
            passed++;
            continue;
        }
        if (!merge_add(merge, packets[i].data, packets[i].size))
            return;
        joined[merge->count - 1] = packets[i];
        packets[i].data = NULL;
        passed = 0;
    }
}

void deliver_packets(struct dataplane *plane, struct outlet_packet *packets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!packets[i].data)
            continue;
        struct merge merge;
        struct outlet_packet joined[MERGE_PACKETS_MAX];
        gather(plane, &merge, packets + i, count - i, joined);
        if (write_merged(plane, &merge))
            continue;
        bool refused = merge.count > 1 && errno == EINVAL;
        size_t written = refused ? write_singly(plane, joined, merge.count) : 0;
        tally_add(&plane->tally, TALLY_HOST_REFUSED, merge.count - written);
        if (written) {
            *(merge.tcp ? &plane->merges_tcp : &plane->merges_udp) = false;
            tally_add(&plane->tally, TALLY_OFFLOADS_REFUSED, 1);
        }
    }
}
