/* Random networks through failures and restarts: never a loop, and good paths after each.
 * BABEL_NODES (sizes) and BABEL_SEEDS ask for more than the quick default. */
#include <math.h>
#include <stdio.h>

#include "tests/unit/mesh/babel_sim.h"

#define STEP (100 * MS)
#define STEADY (10 * SECONDS)
#define DEADLINE (90 * SECONDS)
#define FAR (NEVER / 4)

struct figures {
    double start, cut, crash, restart, storm; /* seconds until all paths were good to stay */
    double start_bytes, idle_bytes;           /* for each node; the second, a second */
};

static int pick(struct sim *sim)
{
    return (int)unit_random(&sim->seed, sim->count);
}

/* Nodes lie on a map 150 ms wide, and a link takes up to twice the straight way, so relays often
 * win. Each node connects to up to three earlier ones. */
static void draw_graph(struct sim *sim)
{
    double x[SIM_NODES_MAX], y[SIM_NODES_MAX];
    for (int n = 0; n < sim->count; n++) {
        x[n] = unit_random(&sim->seed, 150 * MS);
        y[n] = unit_random(&sim->seed, 150 * MS);
        for (int links = 1 + (int)unit_random(&sim->seed, 3); n && links; links--) {
            int m = (int)unit_random(&sim->seed, n);
            double detour = 1 + unit_random(&sim->seed, 100) / 100.0;
            sim_link(sim, n, m, 2 * MS + (int64_t)(hypot(x[n] - x[m], y[n] - y[m]) * detour),
                     MS / 2);
        }
    }
}

static int64_t usable_rtt(const struct sim *sim, int a, int b)
{
    const struct sim_way *way = &sim->nodes[a].ways[b];
    bool works = way->delay && !way->loss && sim->nodes[a].babel && sim->nodes[b].babel;
    return works ? 2 * way->delay : FAR;
}

/* Floyd and Warshall. */
static void find_best(const struct sim *sim, int64_t best[][SIM_NODES_MAX])
{
    for (int a = 0; a < sim->count; a++) {
        for (int b = 0; b < sim->count; b++)
            best[a][b] = a == b ? 0 : usable_rtt(sim, a, b);
    }
    for (int via = 0; via < sim->count; via++) {
        for (int a = 0; a < sim->count; a++) {
            for (int b = 0; b < sim->count; b++)
                best[a][b] = earlier(best[a][b], best[a][via] + best[via][b]);
        }
    }
}

/* Within 20 ms a hop or 20% of the best; and no route where there is no path. */
static bool is_converged(const struct sim *sim, int64_t best[][SIM_NODES_MAX])
{
    for (int a = 0; a < sim->count; a++) {
        for (int b = 0, hops; b < sim->count; b++) {
            int64_t rtt = sim_path(sim, a, b, &hops), ideal = best[a][b];
            if (ideal == FAR ? sim->nodes[a].next[b] != NOWHERE
                             : rtt < 0 || rtt > ideal + later(20 * MS * hops, ideal / 5))
                return false;
        }
    }
    return true;
}

static void converge(struct sim *sim, double *worst)
{
    static int64_t best[SIM_NODES_MAX][SIM_NODES_MAX];
    int64_t start = sim->now, good_since = NEVER;
    find_best(sim, best);
    while (sim->now - STEADY < good_since) {
        uint64_t changes = sim->changes;
        assert_in_range(sim->now - start, 0, DEADLINE);
        sim_run(sim, STEP);
        if (sim->changes != changes || sim->now == start + STEP)
            good_since = is_converged(sim, best) ? earlier(good_since, sim->now) : NEVER;
    }
    *worst = fmax(*worst, (double)(good_since - start) / SECONDS);
}

/* A change too small to be sent at once travels a hop with each full dump, and may still move a
 * route. Leaves the bytes of the first interval in which none moved. */
static void come_to_rest(struct sim *sim)
{
    for (int dumps = 0; sim->changes; dumps++) {
        assert_in_range(dumps, 0, 4);
        sim->bytes = sim->changes = 0;
        sim_run(sim, UPDATE_INTERVAL);
    }
}

static void pick_link(struct sim *sim, int *a, int *b)
{
    do {
        *a = pick(sim);
        *b = pick(sim);
    } while (!sim->nodes[*a].ways[*b].delay);
}

static void mend_all(struct sim *sim)
{
    for (int a = 0; a < sim->count; a++) {
        for (int b = 0; b < sim->count; b++)
            sim->nodes[a].ways[b].loss = 0;
        if (!sim->nodes[a].babel)
            sim_start(sim, a);
    }
}

static void inject_failure(struct sim *sim)
{
    int a, b;
    pick_link(sim, &a, &b);
    switch (unit_random(&sim->seed, 6)) {
    case 0:
        sim_lose(sim, a, b, 100);
        break;
    case 1:
        sim->nodes[a].ways[b].loss = unit_random(&sim->seed, 2) ? 100 : 30;
        break;
    case 2:
        sim_link(sim, a, b, (2 + unit_random(&sim->seed, 300)) * MS, MS / 2);
        break;
    case 3:
        sim_connect(sim, a, b);
        break;
    default:
        sim_stop(sim, a, unit_random(&sim->seed, 2));
        sim_run(sim, unit_random(&sim->seed, 200 * MS));
        sim_start(sim, a);
    }
}

static void run(int count, uint64_t seed, struct figures *worst)
{
    struct sim *sim = sim_new(count, seed);
    int some = 1 + count / 10;
    draw_graph(sim);
    mend_all(sim);
    converge(sim, &worst->start);
    worst->start_bytes = fmax(worst->start_bytes, (double)sim->bytes / count);

    come_to_rest(sim);
    worst->idle_bytes =
        fmax(worst->idle_bytes, (double)sim->bytes / count * SECONDS / UPDATE_INTERVAL);

    for (int i = 0, a, b; i < some; i++) {
        pick_link(sim, &a, &b);
        sim_lose(sim, a, b, 100);
    }
    converge(sim, &worst->cut);
    for (int i = 0; i < some; i++)
        sim_stop(sim, pick(sim), true);
    converge(sim, &worst->crash);
    mend_all(sim);
    converge(sim, &worst->restart);

    for (int i = 0; i < 40; i++) { /* each before the last is overcome */
        inject_failure(sim);
        sim_run(sim, unit_random(&sim->seed, SECONDS));
    }
    mend_all(sim);
    converge(sim, &worst->storm);
    sim_free(sim);
}

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value ? value : otherwise;
}

TEST(random_networks_never_loop_and_always_converge)
{
    char *rest;
    print_message(
        "       worst seconds until all paths are good:    bytes sent by a node:\n"
        "nodes  seeds  start   cuts  crashes  repair  storm   at the start  idle, a second\n");
    for (long count = strtol(setting("BABEL_NODES", "10 50"), &rest, 10); count;
         count = strtol(rest, &rest, 10)) {
        assert_in_range(count, 2, SIM_NODES_MAX);
        long seeds = strtol(setting("BABEL_SEEDS", count <= 10 ? "8" : "1"), NULL, 10);
        struct figures worst = {0};
        for (long seed = 1; seed <= seeds; seed++)
            run((int)count, seed, &worst);
        print_message("%5ld %6ld %6.1f %6.1f %8.1f %7.1f %6.1f %14.0f %15.0f\n", count, seeds,
                      worst.start, worst.cut, worst.crash, worst.restart, worst.storm,
                      worst.start_bytes, worst.idle_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_networks_never_loop_and_always_converge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
