#include <string.h>

#include "cli/mesh/ask.h"
#include "cli/table.h"
#include "lib/base/text.h"

#define TRACE_TIMEOUT_MS 40000 /* the service stops after 30 s */

static void print_hops(const struct msg_trace *trace, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 0 | 1 << 3};
    table_add(&table, "HOP", "NAME", "ADDRESS", "RTT", "");
    for (size_t i = 0; i < trace->hops.count; i++) {
        const struct msg_trace_hop *hop = &trace->hops.items[i];
        const char *number = arena_format(arena, "%zu", i + 1);
        if (!*hop->address)
            table_add(&table, number, "-", "-", "-", "no answer");
        else
            table_add(&table, number, strcmp(hop->name, hop->address) != 0 ? hop->name : "-",
                      hop->address, arena_format(arena, "%.2f ms", hop->rtt_ms),
                      strcmp(hop->answer, "reached") == 0 ? "reached" : "");
    }
    putchar('\n');
    table_print(&table, stdout);
}

static void print_trace(const struct msg_trace *trace, struct arena *arena)
{
    printf("Path from %s to %s\n", trace->from, trace->to);
    printf("Why: %s\n", text_printable(arena, trace->why));
    if (trace->hops.count)
        print_hops(trace, arena);
    if (!trace->reached)
        printf("\nNot reached: %s\n", text_printable(arena, trace->problem));
}

static bool run(struct invocation *self)
{
    struct msg_trace_query query = {self->arguments.items[0], command_value(self, "from")};
    if (strlen(query.to) > LIMIT_ADDRESS || (query.from && strlen(query.from) > LIMIT_ADDRESS))
        return error_set(&self->error, FAULT_USAGE, "a name or an address has %d bytes at most",
                         LIMIT_ADDRESS);
    struct ipc_caller caller;
    struct msg_trace trace;
    if (!ask_mesh(self, &caller))
        return false;
    caller.timeout_ms = TRACE_TIMEOUT_MS;
    if (!ipc_mesh_trace(&caller, &query, &trace))
        return false;
    if (self->json)
        command_print_message(self, schema_trace(), &trace);
    else
        print_trace(&trace, &self->arena);
    return trace.reached || command_exit(self, FAULT_UNREACHABLE);
}

const struct command command_mesh_trace = {
    .name = "mesh trace",
    .arguments = "PEER|ADDRESS",
    .summary = "Probe the path of a packet hop by hop, and say which policy or route chose it",
    .details = "A hop's round trip goes out along the path and comes back by the plain route. The "
               "exit code is 3 if the destination does not answer.",
    .examples = "fourwire mesh trace studio\n"
                "fourwire mesh trace 198.51.100.7 --from 192.0.2.20",
    .least = 1,
    .most = 1,
    .offer = OFFER_PEERS,
    .options = (const struct command_option[]){{.name = "from",
                                                .value = "ADDRESS",
                                                .help = "The source, such as a host on a subnet "
                                                        "that this node announces"},
                                               {0}},
    .run = run,
};
