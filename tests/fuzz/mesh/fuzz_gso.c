/* The input is taken as a read from the TUN, and then as packets from a tunnel, end to end.
 * Whatever merges has to split into the very same packets again. */
#include "services/mesh/dataplane/gso.h"
#include "services/mesh/forward/ipview.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/mesh/gso_packets.h"

void fuzz_seeds(void)
{
    for (unsigned kind = 0; kind < 4; kind++) {
        uint8_t seed[512];
        struct gso_packets_shape shape = {kind & 1, kind & 2, .size = 20};
        fuzz_seed(seed, gso_packets_read(seed, shape, 0));
        fuzz_seed(seed, gso_packets_read(seed, shape, 8));
        size_t size = 0;
        for (; shape.id < 3; shape.id++, shape.start += shape.size)
            size += gso_packets_make(seed + size, shape);
        fuzz_seed(seed, size);
    }
}

static void split_anything(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct gso_split split;
    if (!gso_split_start(&split, bytes, size))
        return;
    for (size_t next; (next = gso_split_next_size(&split));) {
        fuzz_assert(next < size);
        uint8_t *packet = arena_alloc(arena, next);
        gso_split_next(&split, packet);
        struct ipview view;
        fuzz_assert(split.header.kind == GSO_NONE ||
                    (ipview_read(&view, packet, next) && view.size == next));
    }
}

/* A checksum has two forms of zero, and splitting numbers even IPv4 packets that need no id. */
static void make_canonical(uint8_t *packet, size_t size)
{
    if (packet[0] == 0x45 && packet[6] & 0x40)
        be_put16(packet + 4, 0);
    gso_packets_fix_checksums(packet, size);
}

static void split_again(struct gso_merge *merge, const struct iovec *packets, struct arena *arena)
{
    size_t count = gso_merge_finish(merge), size = 0;
    uint8_t *gso = arena_alloc(arena, sizeof merge->header + merge->size);
    for (size_t i = 0; i < count; size += merge->pieces[i++].iov_len)
        memcpy(gso + size, merge->pieces[i].iov_base, merge->pieces[i].iov_len);
    struct gso_split split;
    fuzz_assert(gso_split_start(&split, gso, size));
    for (size_t i = 0; i < merge->count; i++) {
        size = gso_split_next_size(&split);
        fuzz_assert(size == packets[i].iov_len);
        uint8_t *made = arena_alloc(arena, size), *given = packets[i].iov_base;
        gso_split_next(&split, made);
        if (merge->count > 1) {
            size_t at = gso_packets_transport(given);
            fuzz_assert(gso_packets_sum(gso_packets_pseudo_sum(given, size), given + at,
                                        size - at) == 0xffff);
            make_canonical(made, size);
            make_canonical(given, size);
        }
        fuzz_assert(memcmp(made, given, size) == 0);
    }
    fuzz_assert(!gso_split_next_size(&split));
}

/* Without mending, hardly any changed packet would get past its checksums. */
static void merge_anything(const uint8_t *bytes, size_t size, bool mend, struct arena *arena)
{
    struct gso_merge merge = {0};
    struct iovec packets[GSO_MERGE_PACKETS_MAX];
    for (struct ipview view; ipview_read(&view, bytes, size);
         bytes += view.size, size -= view.size) {
        uint8_t *packet = memcpy(arena_alloc(arena, view.size), bytes, view.size);
        if (mend &&
            view.size >= gso_packets_transport(packet) + (gso_packets_is_udp(packet) ? 8 : 20))
            gso_packets_fix_checksums(packet, view.size);
        if (!merge.count || !gso_merge_add(&merge, packet, view.size)) {
            if (merge.count)
                split_again(&merge, packets, arena);
            gso_merge_start(&merge, packet, view.size, true, true);
        }
        packets[merge.count - 1] = (struct iovec){packet, view.size};
    }
    if (merge.count)
        split_again(&merge, packets, arena);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    split_anything(bytes, size, arena);
    merge_anything(bytes, size, false, arena);
    merge_anything(bytes, size, true, arena);
}
