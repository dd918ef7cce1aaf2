#include "services/mesh/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/node/identity.h"
#include "services/mesh/ike/ike.h"

static bool load_router(const struct meshconfig_router *router, uint8_t *key, struct error *error)
{
    return identity_read_mesh_public_key(router->public_key, key, error) &&
           (!router->local_id || ike_check_id(router->local_id, error)) &&
           (!router->remote_id || ike_check_id(router->remote_id, error));
}

struct settings *settings_load(const struct home *home, struct config *config, struct error *error)
{
    struct settings *settings = memory_zeroed(sizeof *settings);
    for (size_t i = 0; i < config->mesh.router_count; i++) {
        const struct meshconfig_router *router = &config->mesh.routers[i];
        if (!load_router(router, settings->router_keys[i], error)) {
            error_prepend(error, "%s, line %u: router %s", home->config, router->line,
                          router->name);
            free(settings);
            return NULL;
        }
    }
    settings->config = config_hold(config);
    return settings;
}

void settings_free(struct settings *settings)
{
    if (settings)
        config_release(settings->config);
    free(settings);
}

static bool is_known(const struct config *config, const struct peers *peers, const char *hop)
{
    return address_parse(hop, &(struct address){0}) || peers_by_name(peers, hop) ||
           strcasecmp(hop, config->name) == 0;
}

bool settings_check_policies(const struct home *home, const struct config *config,
                             const struct config *before, const struct peers *peers,
                             struct error *error)
{
    for (size_t i = 0; i < config->mesh.policy_count; i++) {
        const struct meshconfig_policy *policy = &config->mesh.policies[i];
        if (strcasecmp(policy->exit, config->name) == 0 && !peers_by_name(peers, policy->exit))
            return error_set(error, FAULT_USAGE,
                             "%s, line %u: policy %s: the exit cannot be this node", home->config,
                             policy->exit_line, policy->name);
        for (size_t n = 0; n <= policy->via_count; n++) {
            const char *hop = meshconfig_hop(policy, n);
            if (is_known(config, peers, hop) ||
                (before && meshconfig_steers_through(&before->mesh, hop)))
                continue;
            return error_set(error, FAULT_USAGE,
                             "%s, line %u: policy %s: '%s' is not a paired node; name one, or give "
                             "a foreign router's SID",
                             home->config,
                             n < policy->via_count ? policy->via_line : policy->exit_line,
                             policy->name, hop);
        }
    }
    return true;
}
