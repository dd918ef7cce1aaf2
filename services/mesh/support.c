#include "services/mesh/support.h"

#include "lib/os/mesh_helper.h"

#define NEEDS_ADDRESS "needs an `address` under [mesh] on %s, such as 198.18.0.1"

static bool check_mesh(const struct meshconfig *config, const struct routes_limits *limits,
                       struct error *error)
{
    if (limits->no_nat && config->nat)
        return error_set(error, FAULT_USAGE,
                         "line %u: `nat` is not supported on %s; remove it, and give the network a "
                         "route back to the mesh",
                         config->nat_line, limits->system);
    if (limits->utun_names && config->interface_line && !mesh_helper_unit(config->interface))
        return error_set(error, FAULT_USAGE,
                         "line %u: `interface` must be like utun9 on %s; remove it to get the "
                         "first that is free",
                         config->interface_line, limits->system);
    if (!limits->ipv4_needs_address || config->ipv4.family)
        return true;
    const char *key = config->exit ? "exit" : config->accept_routes ? "accept_routes" : NULL;
    for (size_t i = 0; !key && i < config->announce.count; i++)
        key = config->announce.items[i].to.address.family == AF_INET ? "announce" : NULL;
    return !key ||
           error_set(error, FAULT_USAGE, "[mesh]: `%s` " NEEDS_ADDRESS, key, limits->system);
}

static bool check_prefix(const struct meshconfig *config, const struct routes_limits *limits,
                         struct meshconfig_prefix prefix, const char *key, struct error *error)
{
    if (limits->no_source_routes && prefix.from.prefix)
        return error_set(error, FAULT_USAGE,
                         "`from` is not supported on %s, which cannot route by source",
                         limits->system);
    return !limits->ipv4_needs_address || config->ipv4.family ||
           prefix.to.address.family != AF_INET ||
           error_set(error, FAULT_USAGE, "IPv4 in `%s` " NEEDS_ADDRESS, key, limits->system);
}

bool support_check(const struct meshconfig *config, const struct routes_limits *limits,
                   struct error *error)
{
    for (size_t i = 0; i < config->router_count; i++) {
        const struct meshconfig_router *router = &config->routers[i];
        for (size_t n = 0; n < router->routes.count; n++) {
            if (!check_prefix(config, limits, router->routes.items[n], "routes", error))
                return error_wrap(error, "line %u: router %s", router->line, router->name);
        }
    }
    for (size_t i = 0; i < config->policy_count; i++) {
        const struct meshconfig_policy *policy = &config->policies[i];
        struct meshconfig_prefix prefix = {policy->to, policy->from};
        if (!check_prefix(config, limits, prefix, "to", error))
            return error_wrap(error, "line %u: policy %s", policy->line, policy->name);
    }
    return check_mesh(config, limits, error);
}
