#include "tests/unit/unit.h"

#include "cli/debug/diagnosis.h"
#include "lib/base/memory.h"

#define KIND_OF_WAY(route, ours, theirs, name, at, result, why)                              \
    {                                                                                        \
        .kind = (route), .link = (ours), .peer_link = (theirs), .interface = (name),         \
        .address = (at), .port = 5201, .state = (result), .failure = (why), .problem = (why) \
    }
#define WAY(...) KIND_OF_WAY("lan", __VA_ARGS__)
#define ROUTED(why) KIND_OF_WAY("routed", "wifi", "ethernet", "wlan0", "10.0.9.2", "failed", why)
#define LAN(result, why) WAY("ethernet", "ethernet", "eth0", "10.0.0.2", result, why)
#define SILENCE "silent"

static struct {
    struct msg_candidate candidates[2];
    enum fault fault;
    size_t warnings, problems;
    const char *advice; /* part of the last finding's */
} routes[] = {
    {{LAN("ok", "")}, FAULT_NONE, 0, 0, ""},
    {{LAN("failed", SILENCE)}, FAULT_UNREACHABLE, 0, 1, "allow TCP port 5201"},
    {{LAN("failed", "refused")}, FAULT_UNREACHABLE, 0, 1, "fourwire up"},
    {{LAN("failed", "no_gateway")}, FAULT_UNREACHABLE, 0, 1, "Another program"},
    {{LAN("untrusted", "not_paired")}, FAULT_UNTRUSTED, 0, 1, "has not paired back"},
    {{LAN("untrusted", "wrong_key")}, FAULT_UNTRUSTED, 0, 1, "new key"},
    {{{0}}, FAULT_UNREACHABLE, 0, 1, "fourwire links"},
    {{ROUTED(SILENCE)}, FAULT_UNREACHABLE, 0, 1, "on another network"},
    {{ROUTED("no_gateway")}, FAULT_UNREACHABLE, 0, 1, "`public = yes`"},
    {{ROUTED(SILENCE), LAN("ok", "")}, FAULT_NONE, 0, 0, ""},
    /* One dead address does not condemn a wire that works at another. */
    {{LAN("failed", SILENCE), LAN("ok", "")}, FAULT_NONE, 0, 0, ""},
    /* Nor does a guess that led nowhere deserve a word. */
    {{WAY("thunderbolt", "wifi", "tb0", "fe80::2", "failed", SILENCE), LAN("ok", "")},
     FAULT_NONE,
     0,
     0,
     ""},
    {{LAN("ok", ""), WAY("wifi", "wifi", "wlan0", "fe80::2", "failed", SILENCE)},
     FAULT_NONE,
     1,
     0,
     "firewall"},
    {{WAY("ethernet", "thunderbolt", "eth1", "fe80::2", "ok", "")},
     FAULT_NONE,
     1,
     0,
     "`eth1 = thunderbolt` under [links] here"},
    {{WAY("thunderbolt", "ethernet", "tb0", "fe80::2", "ok", "")}, FAULT_NONE, 1, 0, "on nas"},
};

TEST(each_route_gets_its_advice)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        struct arena arena = {0};
        struct diagnosis found = {.arena = &arena};
        struct msg_candidate *candidates = routes[i].candidates;
        size_t count = (size_t) !!candidates[0].state + !!candidates[1].state;
        diagnosis_route(&found, &(struct msg_route){.peer = "nas",
                                                    .fault = routes[i].fault,
                                                    .reason = "no wire in common",
                                                    .candidates = {candidates, count}});
        if (found.counts[FINDING_WARNING] != routes[i].warnings ||
            found.counts[FINDING_PROBLEM] != routes[i].problems ||
            !strstr(found.last->advice, routes[i].advice))
            fail_msg("row %zu: %s: %s", i, found.last->text, found.last->advice);
        arena_free(&arena);
    }
}

static enum finding_level inbox_level(const char *problem, uint64_t room)
{
    struct arena arena = {0};
    struct diagnosis found = {.arena = &arena};
    diagnosis_inbox(&found, "nas", &(struct msg_peer_status){problem, room, false});
    enum finding_level level = found.last->level;
    arena_free(&arena);
    return level;
}

TEST(an_inbox_is_judged_by_its_room)
{
    assert_int_equal(inbox_level("", DIAGNOSIS_LOW_BYTES), FINDING_OK);
    assert_int_equal(inbox_level("", DIAGNOSIS_FULL_BYTES), FINDING_WARNING);
    assert_int_equal(inbox_level("", 0), FINDING_PROBLEM);
    assert_int_equal(inbox_level("it is missing", DIAGNOSIS_LOW_BYTES), FINDING_PROBLEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_route_gets_its_advice),
        cmocka_unit_test(an_inbox_is_judged_by_its_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
