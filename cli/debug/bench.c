#include <inttypes.h>
#include <string.h>

#include "cli/debug/route_summary.h"
#include "cli/debug/tls_bench.h"
#include "cli/job_client.h"
#include "cli/location.h"
#include "cli/table.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/control.h"
#include "lib/net/tls.h"
#include "proto/jsonform.h"

#define SECONDS_USUAL 2
#define SECONDS_MAX 600
#define FIRST_SIZE ((uint64_t)1 << 20)
#define GROWTH_MAX 16
#define SIZE_MOST ((uint64_t)1 << 44)

struct bench {
    struct invocation *invocation;
    uint64_t seconds;
    uint64_t size; /* 0 to fill `seconds` */
    struct table table;
    json_t *rows;
};

static double gigabits(uint64_t bytes, double seconds)
{
    return seconds > 0 ? (double)bytes * 8 / 1e9 / seconds : 0;
}

/* Ever larger jobs until one fills most of the time, so that a slow wire takes no longer than a
 * fast one. The last is the result. */
static bool measure_wire(struct bench *bench, const char *peer, const char *interface,
                         struct msg_job *job)
{
    for (uint64_t size = bench->size ? bench->size : FIRST_SIZE;;) {
        struct msg_job_request request = {
            .action = "bench", .peer = peer, .interface = interface, .size = size};
        if (!job_client_run(bench->invocation, &request, -1, NULL, job))
            return false;
        double share = job->seconds / (double)bench->seconds;
        if (job->fault || bench->size || share >= 0.5 || size > SIZE_MOST)
            return true;
        size = share * GROWTH_MAX > 1 ? (uint64_t)((double)size / share) : size * GROWTH_MAX;
    }
}

static void add_wire(struct bench *bench, const struct msg_candidate *candidate,
                     const struct msg_job *job)
{
    struct arena *arena = &bench->invocation->arena;
    const struct msg_job_wire *used = &job->routes.items[0];
    double rate = gigabits(job->bytes, job->seconds);
    table_add(&bench->table, candidate->link, candidate->interface, used->tls ? "TLS" : "plain",
              arena_format(arena, "%" PRIu64, used->streams),
              arena_format(arena, rate < 1 ? "%.3f" : "%.2f", rate), used->limited_by);
    json_t *row = jsonform_encode(schema_job_wire(), used, false);
    json_object_del(row, "active");
    json_object_update_new(row, json_pack("{sbsIsfsf}", "ok", true, "bytes", (json_int_t)job->bytes,
                                          "seconds", job->seconds, "gbit_s", rate));
    json_array_append_new(bench->rows, row);
}

static void add_failure(struct bench *bench, const struct msg_candidate *candidate,
                        const char *problem, uint64_t cause)
{
    table_add(&bench->table, candidate->link, candidate->interface, "-", "-", "-", problem);
    json_array_append_new(bench->rows,
                          json_pack("{sosososbsoss}", "kind", jsonform_string(candidate->kind),
                                    "link", jsonform_string(candidate->link), "interface",
                                    jsonform_string(candidate->interface), "ok", false, "problem",
                                    jsonform_string(problem), "cause", error_cause_name(cause)));
}

static bool find_route(struct invocation *self, struct msg_route *route)
{
    struct ipc_caller caller;
    struct msg_route_query query = {.fresh = true, .all = true, .patient = true};
    if (!command_caller(self, &caller) ||
        !location_peer(self, self->arguments.items[0], &query.peer))
        return false;
    caller.timeout_ms = CONTROL_ROUTE_CALL_MS;
    return ipc_router_route(&caller, &query, route) &&
           (!route->fault || error_set(&self->error, (enum fault)route->fault, "no route to %s: %s",
                                       route->peer, route->reason));
}

static void print(struct bench *bench, const char *name, json_t *json)
{
    json_object_set(json, name, bench->rows);
    if (bench->invocation->json) {
        command_print_json(bench->invocation, json);
    } else {
        table_print(&bench->table, stdout);
        json_decref(json);
    }
}

static bool bench_peer(struct bench *bench)
{
    struct msg_route route;
    if (!find_route(bench->invocation, &route))
        return false;
    bench->table.right = 1 << 3 | 1 << 4;
    table_add(&bench->table, "WIRE", "INTERFACE", "PROTECTION", "STREAMS", "GBIT/S", "LIMITED BY");
    struct route_summary summary = route_summary_of(&route);
    bool ok = true;
    for (size_t i = 0; i < summary.count && !job_client_was_interrupted(); i++) {
        const struct msg_candidate *candidate = summary.items[i];
        struct msg_job job;
        if (!candidate_works(candidate)) {
            if (route_summary_is_expected(candidate))
                add_failure(bench, candidate, candidate->problem, CAUSE_UNREACHABLE);
        } else if (!measure_wire(bench, route.peer, candidate->interface, &job)) {
            return false;
        } else if (job.fault || !job.routes.count) {
            add_failure(bench, candidate, job.reason, job.cause);
            ok = false;
        } else {
            add_wire(bench, candidate, &job);
        }
    }
    print(bench, "wires", json_pack("{sbso}", "ok", ok, "peer", jsonform_string(route.peer)));
    return ok || command_exit(bench->invocation, FAULT_FAILED);
}

static bool bench_tls(struct bench *bench)
{
    static const char *const rows[][2] = {{"plain", NULL},
                                          {"ChaCha20-Poly1305", "TLS_CHACHA20_POLY1305_SHA256"},
                                          {"AES-128-GCM", "TLS_AES_128_GCM_SHA256"}};
    struct invocation *self = bench->invocation;
    struct arena *arena = &self->arena;
    const char *library = OpenSSL_version(OPENSSL_VERSION), *preferred = "";
    double plain = 0;
    bench->table.right = 1 << 1 | 1 << 2 | 1 << 3;
    table_add(&bench->table, "PROTECTION", "GBIT/S", "OF PLAIN", "CPU S/GIB");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *name = rows[i][0], *suite = rows[i][1];
        struct tls_bench_result result;
        if (!tls_bench_measure(suite, (int64_t)bench->seconds * 1000, &result, &self->error))
            return error_wrap(&self->error, "%s", name);
        double rate = gigabits(result.bytes, result.seconds);
        double cpu = result.cpu_seconds * (1 << 30) / (double)result.bytes;
        if (!suite)
            plain = rate;
        else if (strncmp(tls_cipher_order(), suite, strlen(suite)) == 0)
            preferred = name;
        table_add(&bench->table, name, arena_format(arena, "%.2f", rate),
                  arena_format(arena, "%.0f%%", 100 * rate / plain),
                  arena_format(arena, "%.2f", cpu));
        json_array_append_new(bench->rows, json_pack("{sssfsf}", "protection", name, "gbit_s", rate,
                                                     "cpu_seconds_per_gib", cpu));
    }
    print(bench, "results",
          json_pack("{sbssss}", "ok", true, "library", library, "preferred", preferred));
    if (!self->json)
        printf("\nOne stream over loopback, both ends on this machine, with %s.\n"
               "This machine prefers %s.\n",
               library, preferred);
    return true;
}

static bool run(struct invocation *self)
{
    struct bench bench = {
        .invocation = self, .seconds = SECONDS_USUAL, .table.arena = &self->arena};
    const char *size = command_value(self, "size");
    bool tls = command_flag(self, "tls");
    if (tls == (self->arguments.count > 0) || (tls && size))
        return error_set(&self->error, FAULT_USAGE,
                         "use `fourwire bench PEER [--size BYTES]` or `fourwire bench --tls`");
    if (size && (!text_parse_bytes(size, &bench.size) || !bench.size))
        return error_set(&self->error, FAULT_USAGE, "--size needs an amount such as 500M, not '%s'",
                         size);
    if (!command_number(self, "seconds", 1, SECONDS_MAX, &bench.seconds))
        return false;
    bench.rows = json_array();
    bool ok = tls ? bench_tls(&bench) : bench_peer(&bench);
    json_decref(bench.rows);
    return ok;
}

static const struct command_option options[] = {
    {.name = "tls", .help = "Measure what TLS costs on this machine, over loopback"},
    {.name = "seconds", .value = "N", .help = "Aim at this long for each row (default 2)"},
    {.name = "size", .value = "BYTES", .help = "Send this much over each wire instead"},
    {0}};

const struct command command_bench = {
    .name = "bench",
    .arguments = "[PEER]",
    .summary = "Measure every wire to a peer, or the cost of TLS",
    .details = "Sends made-up bytes over one wire at a time, with that wire's protection and "
               "streams. They are hashed at both ends as a file's are, but touch no disk.",
    .examples = "fourwire bench nas\n"
                "fourwire bench --tls",
    .most = 1,
    .offer = OFFER_PEERS,
    .options = options,
    .run = run,
};
