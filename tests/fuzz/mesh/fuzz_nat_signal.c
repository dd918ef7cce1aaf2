/* A signal from a paired peer. What is taken is then signed with that peer's key, and acted on. */
#include "tests/fuzz/fuzz.h"

#include "tests/unit/mesh/nat_sim.h"

void fuzz_seeds(void)
{
    struct sim sim;
    sim_start(&sim, true, false, 1);
    sim_run(&sim, 1000);
    const struct sim_packet *packets = (const void *)sim.packets.data;
    for (size_t i = 0; i < sim.packets.size / sizeof *packets; i++) {
        if (packets[i].is_signal)
            fuzz_seed(packets[i].bytes, packets[i].size);
    }
    sim_stop(&sim);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct signal signal;
    if (!signal_read(cursor_over(bytes, size), &signal))
        return;
    fuzz_assert(size <= SIGNAL_SIZE_MAX);
    struct sim sim;
    sim_start(&sim, false, false, 1);
    sim_run(&sim, 50);
    sim.mute[RIGHT] = true;
    nat_receive_signal(sim.nodes[LEFT].nat, RIGHT, false, cursor_over(bytes, size), sim.now);
    if (signal_is_signed(signal.type))
        signal.node = sim_node_id(&sim, LEFT);
    sim_inject(&sim, RIGHT, LEFT, RIGHT, &signal);
    sim_run(&sim, 1700);
    fuzz_assert(sim.nodes[LEFT].strays <=
                (size_t)(1 + NAT_ENDPOINTS_MAX) * NAT_PROBES_PER_CANDIDATE);
    sim_stop(&sim);
}
