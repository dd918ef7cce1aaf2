/* The config file. */
#include <string.h>

#include "lib/config/config.h"
#include "proto/card.h"
#include "tests/fuzz/fuzz.h"

static struct home home;

void fuzz_seeds(void)
{
    fuzz_assert(home_find(&home, fuzz_folder(), &(struct error){0}));
    fuzz_seed_text("[node]\nname = desk\nport = 5201 ; a comment\nencrypt = always\ninbox = ~/in\n"
                   "log_level = debug\nticket_lifetime = 1h 30m\nretry = 90\nkeep_partials = 7d\n");
    fuzz_seed_text("[links]\neth* = thunderbolt\nfd00::/8 = ignore\r\n10.0.0.0/8: wifi\n");
    fuzz_seed_text("[shares]\nfootage = \"/srv/a ; b\"\n"
                   "[share footage]\n  path = /srv\n  writable = yes\n  peers = nas, desk\n");
    fuzz_seed_text("[mesh]\nenabled = true\nport = 500\nendpoint = [2001:db8::1]:7\nexit = on\n"
                   "nat = 1\naddress = 10.0.0.1\ninterface = m0\nrekey_child = 5m\n"
                   "announce = default, 192.0.2.0/24 from 10.0.0.0/8\n");
    fuzz_seed_text("[router edge]\nendpoint = a.example\npublic_key = /k\nroutes = fd00::/8\n"
                   "[policy p]\nfrom = ::/0\nto = 10.0.0.0/8\nvia = b, fd00::e\nexit = d\n");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct error error;
    struct config *config = config_parse(&home, arena_copy(arena, bytes, size), size, &error);
    if (!config) {
        fuzz_assert(error.fault == FAULT_USAGE && strstr(error.text, ", line "));
        return;
    }
    fuzz_assert(card_is_name(config->name) && config->port && *config->inbox == '/');
    for (size_t i = 0; i < config->share_count; i++)
        fuzz_assert(card_is_name(config->shares[i].name) && *config->shares[i].path == '/');
    for (size_t i = 0; i < config->mesh.policy_count; i++) {
        const struct meshconfig_policy *policy = &config->mesh.policies[i];
        fuzz_assert(policy->exit && policy->to.address.family &&
                    policy->to.address.family == policy->from.address.family);
    }
    config_release(config);
}
