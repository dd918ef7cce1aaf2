/* What anyone can send to the mesh's port as a probe, and a router as an answer to PCP. */
#include "tests/fuzz/fuzz.h"

#include "services/mesh/nat/datagram.h"
#include "services/mesh/nat/pcp.h"

static const struct datagram_key key = {{1}, {2}};
static const struct pcp_request request = {{3}, {{AF_INET, {192, 168, 1, 2}}, 13000}, 13000, 600};

void fuzz_seeds(void)
{
    uint8_t probe[DATAGRAM_SIZE], answer[PCP_MAP_SIZE];
    datagram_write(&(struct datagram){true, NAT_RANK_WIFI, 1, .copy = 2}, &key, probe);
    fuzz_seed(probe, sizeof probe);
    pcp_write(&request, answer);
    answer[1] |= 0x80;
    fuzz_seed(answer, sizeof answer);
    fuzz_seed_hex("00810001 00000000");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct datagram datagram;
    struct pcp_answer answer;
    if (datagram_read(cursor_over(bytes, size), &key, &datagram))
        fuzz_assert(datagram.candidate == 1 && datagram.copy == 2);
    if (pcp_read(cursor_over(bytes, size), &request, &answer) && !answer.result)
        fuzz_assert(size >= PCP_MAP_SIZE && answer.outside.port);
}
