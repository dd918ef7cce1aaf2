/* The body of a traffic selector payload. What is taken must survive being written and read. */
#include "tests/fuzz/fuzz.h"

#include "services/mesh/ike/traffic_selectors.h"

void fuzz_seeds(void)
{
    struct payload_writer writer = {0};
    struct tunnel_selectors everything = traffic_selectors_all();
    traffic_selectors_write(&writer, PAYLOAD_TSI, &everything);
    fuzz_seed(writer.bytes + 4, writer.size - 4);
    fuzz_seed_hex(
        "02000000 07060010 00500050 0a000001 0a000001 07000010 0000ffff 0b000000 0b0000ff");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct tunnel_selectors read, again, everything = traffic_selectors_all();
    if (!traffic_selectors_read(cursor_over(bytes, size), &read))
        return;
    struct payload_writer writer = {0};
    traffic_selectors_write(&writer, PAYLOAD_TSI, &read);
    fuzz_assert(traffic_selectors_read(cursor_over(writer.bytes + 4, writer.size - 4), &again));
    fuzz_assert(again.count == read.count && traffic_selectors_within(&read, &again) &&
                traffic_selectors_within(&again, &read) &&
                traffic_selectors_within(&read, &everything));
}
