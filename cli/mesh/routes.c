#include <inttypes.h>

#include "cli/mesh/ask.h"
#include "cli/table.h"

static const char *describe_use(const struct msg_mesh_route *route)
{
    if (!route->selected)
        return "no";
    return route->installed || !*route->via ? "yes" : "relayed only";
}

static void print_routes(const struct msg_mesh_routes *all, bool losers, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 3};
    size_t hidden = 0;
    table_add(&table, "TO", "ORIGIN", "NEXT HOP", "METRIC", "USED", "WHY");
    for (size_t i = 0; i < all->routes.count; i++) {
        const struct msg_mesh_route *route = &all->routes.items[i];
        if (!route->selected && !losers) {
            hidden++;
            continue;
        }
        table_add(&table,
                  *route->from ? arena_format(arena, "%s from %s", route->to, route->from)
                               : route->to,
                  route->origin, *route->via ? route->via : "(here)",
                  arena_format(arena, "%" PRIu64, route->metric), describe_use(route), route->why);
    }
    table_print(&table, stdout);
    if (hidden)
        printf("\n--all shows the %zu that lost.\n", hidden);
}

static const char *join_hops(struct strings hops, struct arena *arena)
{
    const char *text = "";
    for (size_t i = 0; i < hops.count; i++)
        text = arena_format(arena, "%s%s%s", text, i ? " > " : "", hops.items[i]);
    return text;
}

static void print_policies(const struct msg_mesh_routes *all, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "POLICY", "FROM", "TO", "PATH", "");
    for (size_t i = 0; i < all->policies.count; i++) {
        const struct msg_mesh_policy *policy = &all->policies.items[i];
        table_add(&table, policy->name, policy->from, policy->to, join_hops(policy->hops, arena),
                  *policy->problem ? arena_format(arena, "dropping: %s", policy->problem) : "");
    }
    table_print(&table, stdout);
    putchar('\n');
}

static bool run(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_mesh_routes all;
    if (!ask_mesh(self, &caller) || !ipc_mesh_routes(&caller, NULL, &all))
        return false;
    if (self->json) {
        command_print_message(self, schema_mesh_routes(), &all);
        return true;
    }
    if (all.policies.count)
        print_policies(&all, &self->arena);
    print_routes(&all, command_flag(self, "all"), &self->arena);
    return true;
}

const struct command command_mesh_routes = {
    .name = "mesh routes",
    .summary = "Show the mesh's policies and routes, and why each is used",
    .details = "A packet takes the first policy that matches it, else the longest route. JSON "
               "always has the routes that lost.",
    .options =
        (const struct command_option[]){{.name = "all", .help = "Show the routes that lost too"},
                                        {0}},
    .run = run,
};
