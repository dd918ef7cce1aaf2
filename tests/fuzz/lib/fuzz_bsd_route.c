/* A dump of Darwin's routing table, and a request to the helper that is root. */
#include <string.h>

#include "lib/os/mesh_helper.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    struct mesh_helper_request request = {
        MESH_HELPER_VERSION, MESH_HELPER_ROUTES, .change_count = 2,
        .changes = {{{{AF_INET, {10}}, 8}, true, true}, {{{AF_INET6, {0xfd}}, 128}, false, false}}};
    struct buffer dump = {0};
    bsd_route_encode(&request.changes[0], 1, &dump);
    bsd_route_encode(&request.changes[1], 1, &dump);
    fuzz_seed(dump.data, dump.size);
    fuzz_seed(&request, offsetof(struct mesh_helper_request, changes[2]));
    buffer_free(&dump);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct buffer table = {0}, message = {0};
    struct mesh_helper_request request = {0};
    bsd_route_decode(bytes, size, &table);
    if (size)
        memcpy(&request, bytes, size < sizeof request ? size : sizeof request);
    bool allowed = mesh_helper_check(&request, &table) == 0;
    for (size_t i = 0; allowed && i < request.change_count; i++) {
        table.size = message.size = 0;
        bsd_route_encode(&request.changes[i], 1, &message);
        fuzz_assert(bsd_route_decode(message.data, message.size, &table) && table.size);
        const struct bsd_route *route = (const void *)table.data;
        fuzz_assert(bsd_route_is_ours(route) &&
                    memcmp(&route->to, &request.changes[i].to, sizeof route->to) == 0);
    }
    buffer_free(&table);
    buffer_free(&message);
}
