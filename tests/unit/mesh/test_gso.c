#include "lib/base/memory.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/dataplane/gso.h"
#include "tests/unit/mesh/gso_packets.h"
#include "tests/unit/unit.h"

#define ROOM (sizeof(struct gso_header) + 40 + GSO_BYTES_MAX)
#define STEP 1000

static const struct gso_packets_shape kinds[] = {
    {.ipv6 = false}, {.ipv6 = true}, {.udp = true}, {.ipv6 = true, .udp = true}};
static uint8_t input[ROOM], made[ROOM], wanted[ROOM];
static uint8_t segments[GSO_MERGE_PACKETS_MAX + 1][1500];

/* Segment `n` of a flow whose segments have `step` bytes. */
static struct gso_packets_shape nth(struct gso_packets_shape kind, size_t n, size_t step,
                                    size_t size)
{
    return (struct gso_packets_shape){kind.ipv6, kind.udp, n * step, size, (uint16_t)(0xfffe + n),
                                      0};
}

TEST(sums_agree_at_every_size_and_alignment)
{
    static const uint8_t rfc1071[] = {0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
    assert_int_equal(checksum_finish(checksum_add(0, rfc1071, sizeof rfc1071)), 0xffff - 0xddf2);
    gso_packets_make(input, (struct gso_packets_shape){.size = 400});
    for (size_t offset = 0; offset < 16; offset++)
        for (size_t size = 0; size < 400; size++)
            assert_int_equal(checksum_finish(checksum_add(0, input + offset, size)),
                             (uint16_t)~gso_packets_sum(0, input + offset, size));
    memset(input, 0xff, sizeof input);
    assert_int_equal(checksum_finish(checksum_add(0, input, sizeof input)),
                     (uint16_t)~gso_packets_sum(0, input, sizeof input));
}

TEST(a_gso_packet_splits_into_the_segments_that_a_kernel_would_send)
{
    static const size_t cases[][2] = {{1, 1328}, {1328, 1328}, {1329, 1328}, {65000, 1327}, {9, 1}};
    for (size_t k = 0; k < COUNT_OF(kinds); k++)
        for (size_t c = 0; c < COUNT_OF(cases); c++) {
            size_t total = cases[c][0], step = cases[c][1];
            struct gso_packets_shape whole = nth(kinds[k], 0, step, total);
            whole.flags = GSO_TCP_CWR | GSO_TCP_PSH | GSO_TCP_FIN;
            struct gso_split split;
            assert_true(
                gso_split_start(&split, input, gso_packets_read(input, whole, (uint16_t)step)));
            for (size_t n = 0; n * step < total; n++) {
                bool last = (n + 1) * step >= total;
                struct gso_packets_shape shape =
                    nth(kinds[k], n, step, last ? total - n * step : step);
                shape.flags = (n ? 0 : GSO_TCP_CWR) | (last ? GSO_TCP_PSH | GSO_TCP_FIN : 0);
                size_t size = gso_packets_make(wanted, shape);
                assert_int_equal(gso_split_next_size(&split), size);
                gso_split_next(&split, made);
                assert_memory_equal(made, wanted, size);
            }
            assert_int_equal(gso_split_next_size(&split), 0);
        }
}

/* Among 65,536 payloads one sums to zero, which UDP has to send as all ones. */
TEST(a_checksum_left_to_the_device_is_finished)
{
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        size_t size =
            gso_packets_read(input, nth(kinds[k], 0, 0, 2), 0) - sizeof(struct gso_header);
        uint8_t *packet = input + sizeof(struct gso_header);
        for (uint32_t word = 0; word <= UINT16_MAX; word++) {
            be_put16(packet + size - 2, word);
            gso_packets_fix_checksums(memcpy(wanted, packet, size), size);
            struct gso_split split;
            assert_true(gso_split_start(&split, input, sizeof(struct gso_header) + size));
            gso_split_next(&split, made);
            assert_memory_equal(made, wanted, size);
        }
    }
}

TEST(a_header_that_points_outside_its_packet_is_refused)
{
    static const struct gso_header wrong[] = {
        {1, GSO_TCP4, 52, 0, 20, 16},    {1, GSO_TCP4, 52, 100, 4, 16},
        {1, GSO_TCP4, 52, 100, 340, 16}, {1, GSO_TCP4, 52, 100, 20, 6},
        {0, GSO_TCP4, 52, 100, 20, 16},  {1, 3, 52, 100, 20, 6},
        {1, GSO_NONE, 0, 0, 335, 16},    {1, GSO_NONE, 0, 0, 65535, 65535},
    };
    struct gso_split split;
    size_t size = gso_packets_read(input, nth(kinds[0], 0, 0, 300), 100);
    for (size_t cut = 0; cut <= size; cut++)
        assert_int_equal(gso_split_start(&split, input, cut), cut == size);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(gso_split_start(&split, memcpy(input, &wrong[i], sizeof *wrong), size));
}

static size_t flatten(struct gso_merge *merge)
{
    size_t size = 0;
    for (size_t i = 0, count = gso_merge_finish(merge); i < count;
         size += merge->pieces[i++].iov_len)
        memcpy(made + size, merge->pieces[i].iov_base, merge->pieces[i].iov_len);
    return size;
}

static bool add(struct gso_merge *merge, size_t n, struct gso_packets_shape shape)
{
    size_t size = gso_packets_make(segments[n], shape);
    if (n)
        return gso_merge_add(merge, segments[n], size);
    gso_merge_start(merge, segments[0], size, true, true);
    return true;
}

TEST(segments_merge_into_the_gso_packet_that_a_kernel_would_make)
{
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        struct gso_merge merge;
        for (size_t n = 0; n < 5; n++)
            assert_true(add(&merge, n, nth(kinds[k], n, STEP, STEP)));
        struct gso_packets_shape last = nth(kinds[k], 5, STEP, 7),
                                 whole = nth(kinds[k], 0, 0, 5007);
        last.flags = whole.flags = GSO_TCP_PSH;
        assert_true(add(&merge, 5, last));
        size_t size = gso_packets_read(wanted, whole, STEP);
        assert_int_equal(flatten(&merge), size);
        assert_memory_equal(made, wanted, size);
    }
}

TEST(a_merge_ends_at_a_short_segment_a_push_and_its_limits)
{
    struct gso_merge merge;
    struct gso_packets_shape kind = kinds[1], pushed = nth(kind, 1, STEP, STEP);
    assert_true(add(&merge, 0, nth(kind, 0, STEP, STEP)));
    assert_false(add(&merge, 1, nth(kind, 1, STEP, STEP + 1)));
    assert_false(add(&merge, 1, nth(kind, 1, STEP, 0)));
    assert_true(add(&merge, 1, nth(kind, 1, STEP, 10)));
    assert_false(add(&merge, 2, nth(kind, 1, STEP + 10, 10)));

    pushed.flags = GSO_TCP_PSH;
    assert_true(add(&merge, 0, nth(kind, 0, STEP, STEP)) && add(&merge, 1, pushed));
    assert_false(add(&merge, 2, nth(kind, 2, STEP, STEP)));

    static const size_t limits[][2] = {{10, GSO_MERGE_PACKETS_MAX}, {1328, 49}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        size_t n = 0;
        while (add(&merge, n, nth(kind, n, limits[i][0], limits[i][0])))
            n++;
        assert_int_equal(n, limits[i][1]);
    }
}

/* A GSO packet repeats one set of headers, so it would lose the difference. */
TEST(a_segment_that_differs_in_any_header_bit_stays_apart)
{
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        struct gso_merge merge;
        add(&merge, 0, nth(kinds[k], 0, STEP, STEP));
        size_t size = gso_packets_make(wanted, nth(kinds[k], 1, STEP, STEP));
        size_t length = kinds[k].ipv6 ? 4 : 2,
               flags = gso_packets_transport(wanted) + GSO_TCP_FLAGS;
        for (size_t bit = 8; bit < (size - STEP) * 8; bit++) {
            if (bit / 16 == length / 2 || (bit / 8 == flags && 1 << bit % 8 == GSO_TCP_PSH))
                continue;
            memcpy(made, wanted, size);
            made[bit / 8] ^= 1 << bit % 8;
            gso_packets_fix_checksums(made, size);
            if (memcmp(made, wanted, size) != 0)
                assert_false(gso_merge_add(&merge, made, size));
        }
        assert_true(gso_merge_add(&merge, wanted, size));
    }
}

TEST(damage_is_left_for_the_kernel_to_see)
{
    for (size_t k = 0; k < COUNT_OF(kinds); k++)
        for (size_t damaged = 0; damaged < 4; damaged++) {
            size_t size = gso_packets_make(segments[0], nth(kinds[k], 0, STEP, STEP));
            gso_packets_make(segments[1], nth(kinds[k], 1, STEP, STEP));
            segments[damaged % 2][damaged < 2 || kinds[k].ipv6 ? size - 1 : 10] ^= 1;
            struct gso_merge merge;
            gso_merge_start(&merge, segments[0], size, true, true);
            assert_false(gso_merge_add(&merge, segments[1], size));
            assert_int_equal(flatten(&merge), sizeof merge.header + size);
            assert_memory_equal(made, &(struct gso_header){0}, sizeof merge.header);
            assert_memory_equal(made + sizeof merge.header, segments[0], size);
        }
}

TEST(nothing_merges_that_the_kernel_does_not_take)
{
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        struct gso_merge merge;
        size_t size = gso_packets_make(segments[0], nth(kinds[k], 0, STEP, STEP));
        gso_merge_start(&merge, segments[0], size, kinds[k].udp, !kinds[k].udp);
        assert_false(add(&merge, 1, nth(kinds[k], 1, STEP, STEP)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_agree_at_every_size_and_alignment),
        cmocka_unit_test(a_gso_packet_splits_into_the_segments_that_a_kernel_would_send),
        cmocka_unit_test(a_checksum_left_to_the_device_is_finished),
        cmocka_unit_test(a_header_that_points_outside_its_packet_is_refused),
        cmocka_unit_test(segments_merge_into_the_gso_packet_that_a_kernel_would_make),
        cmocka_unit_test(a_merge_ends_at_a_short_segment_a_push_and_its_limits),
        cmocka_unit_test(a_segment_that_differs_in_any_header_bit_stays_apart),
        cmocka_unit_test(damage_is_left_for_the_kernel_to_see),
        cmocka_unit_test(nothing_merges_that_the_kernel_does_not_take),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
