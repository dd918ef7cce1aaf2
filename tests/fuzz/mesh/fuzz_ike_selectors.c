/* The body of a traffic selector payload. What is taken must survive being written and read. */
#include "tests/fuzz/fuzz.h"

#include "services/mesh/ike/narrowing.h"

void fuzz_seeds(void)
{
    struct draft draft = {0};
    struct tunnel_selectors everything = narrowing_everything();
    narrowing_write(&draft, PAYLOAD_TSI, &everything);
    fuzz_seed(draft.bytes + 4, draft.size - 4);
    fuzz_seed_hex(
        "02000000 07060010 00500050 0a000001 0a000001 07000010 0000ffff 0b000000 0b0000ff");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct tunnel_selectors read, again, everything = narrowing_everything();
    if (!narrowing_read(cursor_over(bytes, size), &read))
        return;
    struct draft draft = {0};
    narrowing_write(&draft, PAYLOAD_TSI, &read);
    fuzz_assert(narrowing_read(cursor_over(draft.bytes + 4, draft.size - 4), &again));
    fuzz_assert(again.count == read.count && narrowing_within(&read, &again) &&
                narrowing_within(&again, &read) && narrowing_within(&read, &everything));
}
