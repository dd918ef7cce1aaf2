#include "tests/unit/router/scene.h"

#include "lib/base/text.h"
#include "services/router/report.h"

#define NOW 1000000
#define LINKS "t thunderbolt 10.1.0.1/24, e ethernet 10.2.0.1/24, w wifi 10.3.0.1/24"
#define ENDPOINTS "thunderbolt=10.1.0.2 ethernet=10.2.0.2 wifi=10.3.0.2"

static struct choice choice;

/* Decides and starts the probes. Returns their numbers, then "=N" if candidate N has won, or "=-".
 */
static const char *step(struct scene *scene, const struct choice_request *request, int64_t now)
{
    static uint64_t probes;
    const char *text = "";
    choice_make(&scene->cache, request, now, &choice);
    for (size_t i = 0; i < scene->cache.count; i++) {
        struct probe_entry *entry = &scene->cache.items[i];
        if (!choice.start[i])
            continue;
        entry->probe = ++probes;
        entry->probe_began = now;
        entry->late = false;
        text = arena_format(&scene->arena, "%s%zu", text, i);
    }
    if (choice.settled && choice.winner)
        return arena_format(&scene->arena, "%s=%td", text, choice.winner - scene->cache.items);
    return choice.settled ? arena_format(&scene->arena, "%s=-", text) : text;
}

static void end_probe(struct scene *scene, size_t at, enum probe_state outcome, int64_t now)
{
    struct probe_entry *entry = &scene->cache.items[at];
    struct probe_record result = {.state = outcome,
                                  .began = entry->probe ? entry->probe_began : now,
                                  .ended = now,
                                  .silent = outcome == PROBE_FAILED && entry->late,
                                  .protection = entry->candidate.protection};
    text_copy(result.problem, sizeof result.problem, outcome == PROBE_OK ? "" : "trouble");
    probe_cache_record(entry, entry->probe, &result);
}

static struct msg_route report(struct scene *scene, bool encrypt_always)
{
    return report_route(
        &(struct report_facts){&scene->view, &scene->peer, &scene->cache, &choice, encrypt_always},
        &scene->arena);
}

#define assert_step(request, now, expected) \
    assert_string_equal(step(&scene, &(request), now), expected)

TEST(a_working_best_wire_costs_one_probe_and_then_none)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW};
    assert_step(request, NOW, "0");
    end_probe(&scene, 0, PROBE_OK, NOW + 3);
    assert_step(request, NOW + 3, "=0");
    request.asked += CHOICE_BEST_KEPT_MS;
    assert_step(request, request.asked, "=0");
    request.fresh = true;
    assert_step(request, request.asked, "0");
    scene_free(&scene);
}

TEST(an_unexpected_demand_for_tls_is_checked_again_soon)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW + CHOICE_KEPT_MS + 1};
    end_probe(&scene, 0, PROBE_OK, NOW);
    scene.cache.items[0].result.protection.tls = true;
    assert_step(request, request.asked, "0");
    scene_free(&scene);
}

TEST(a_lower_wire_never_wins_by_answering_sooner)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW};
    assert_step(request, NOW, "0");
    scene.cache.items[0].late = true;
    assert_step(request, NOW + 10, "1");
    end_probe(&scene, 1, PROBE_OK, NOW + 12);
    assert_step(request, NOW + 900, "");
    end_probe(&scene, 0, PROBE_OK, NOW + 1000);
    assert_step(request, NOW + 1000, "=0");
    scene_free(&scene);
}

TEST(probes_overlap_even_if_a_wire_connects_and_stalls)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW};
    assert_step(request, NOW, "0");
    assert_step(request, NOW + CHOICE_FAN_OUT_MS, "12");
    scene_free(&scene);
}

TEST(a_lower_route_is_probed_again_soon_without_waiting_for_the_dead)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    scene.cache.items[0].late = true;
    end_probe(&scene, 0, PROBE_FAILED, NOW);
    end_probe(&scene, 1, PROBE_OK, NOW);
    struct choice_request request = {.asked = NOW + CHOICE_KEPT_MS};
    assert_step(request, request.asked, "=1");
    request.asked++;
    assert_step(request, request.asked, "01");
    end_probe(&scene, 1, PROBE_OK, request.asked + 3);
    assert_step(request, request.asked + 3, "");
    scene.cache.items[0].late = true;
    assert_step(request, request.asked + 10, "=1");
    end_probe(&scene, 0, PROBE_OK, request.asked + 300);
    request.asked += 400;
    assert_step(request, request.asked, "=0");
    scene_free(&scene);
}

TEST(a_silent_guess_holds_up_only_a_thorough_call)
{
    struct scene scene =
        scene_make("e ethernet fe80::1/64", "thunderbolt=fe80::2 ethernet=fe80::3");
    struct choice_request request = {.asked = NOW, .all = true};
    struct choice_request thorough = {.asked = NOW, .fresh = true, .all = true, .thorough = true};
    assert_step(request, NOW, "01");
    end_probe(&scene, 1, PROBE_OK, NOW + 3);
    scene.cache.items[0].late = true;
    assert_step(request, NOW + 10, "=1");
    assert_string_equal(report(&scene, false).candidates.items[0].state, "pending");
    assert_step(thorough, NOW + 10, "");
    scene_free(&scene);
}

TEST(all_waits_for_lower_wires_too)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW, .all = true};
    assert_step(request, NOW, "012");
    end_probe(&scene, 0, PROBE_OK, NOW + 1);
    end_probe(&scene, 1, PROBE_OK, NOW + 1);
    scene.cache.items[2].late = true;
    assert_step(request, NOW + 100, "");
    end_probe(&scene, 2, PROBE_OK, NOW + 200);
    assert_step(request, NOW + 200, "=0");
    scene_free(&scene);
}

TEST(calls_that_come_together_share_a_probe)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request first = {.asked = NOW, .fresh = true},
                          second = {.asked = NOW + 2, .fresh = true};
    assert_step(first, NOW, "0");
    assert_step(second, NOW + 2, "");
    end_probe(&scene, 0, PROBE_OK, NOW + 3);
    assert_step(second, NOW + 3, "=0");
    scene_free(&scene);
}

TEST(an_older_probe_does_not_overrule_a_newer)
{
    struct probe_entry entry = {.probe = 2};
    probe_cache_record(&entry, 2,
                       &(struct probe_record){.state = PROBE_OK, .began = 20, .ended = 21});
    probe_cache_record(&entry, 1,
                       &(struct probe_record){.state = PROBE_FAILED, .began = 10, .ended = 1110});
    assert_int_equal(entry.result.state, PROBE_OK);
}

TEST(avoid_skips_the_whole_interface_unless_it_is_the_only_one)
{
    struct scene scene = scene_make(LINKS, "thunderbolt=10.1.0.3 " ENDPOINTS);
    struct choice_request request = {.asked = NOW,
                                     .avoid = {(const char *[]){"rubbish", "10.1.0.3%t"}, 2}};
    end_probe(&scene, 0, PROBE_OK, NOW);
    choice_forget_avoided(&scene.cache, &request);
    assert_step(request, NOW, "2");
    assert_int_equal(scene.cache.items[0].result.state, PROBE_UNTRIED);
    scene_links(&scene, "t thunderbolt 10.1.0.1/24");
    scene_update(&scene);
    assert_step(request, NOW, "1");
    scene_free(&scene);
}

TEST(a_change_of_links_voids_only_what_it_touches)
{
    struct scene scene = scene_make(LINKS, ENDPOINTS);
    struct choice_request request = {.asked = NOW};
    end_probe(&scene, 0, PROBE_OK, NOW);
    end_probe(&scene, 1, PROBE_OK, NOW);
    assert_false(scene_update(&scene));
    scene.view.links.items[0].up = false;
    assert_true(scene_update(&scene));
    assert_step(request, NOW, "=0");
    assert_int_equal(choice.winner->candidate.link, WIRE_ETHERNET);
    scene.view.links.items[0].up = true;
    assert_true(scene_update(&scene));
    assert_step(request, NOW, "0");
    scene_free(&scene);
}

TEST(the_reason_names_every_better_wire)
{
    struct scene scene = scene_make("!t thunderbolt, t2 thunderbolt, e ethernet 10.2.0.1/24,"
                                    "e2 ethernet 10.9.0.1/24, ts tailnet 100.64.0.1/32",
                                    ENDPOINTS " tailnet=100.64.0.2");
    struct choice_request request = {.asked = NOW};
    end_probe(&scene, 0, PROBE_UNTRUSTED, NOW);
    end_probe(&scene, 1, PROBE_OK, NOW);
    assert_step(request, NOW, "=1");
    struct msg_route route = report(&scene, false);
    assert_string_equal(route.reason, "tailnet on ts, plain, as the tunnel encrypts; "
                                      "thunderbolt: t is down; thunderbolt: t2 has no address; "
                                      "ethernet: 10.2.0.2 on e: trouble; "
                                      "ethernet: nas has no private address that e2 can reach; "
                                      "wifi: no such link here");
    assert_int_equal(route.fault, FAULT_NONE);
    assert_false(route.candidates.items[1].tls);
    assert_true(report(&scene, true).candidates.items[1].tls);

    end_probe(&scene, 1, PROBE_FAILED, NOW);
    assert_step(request, NOW, "=-");
    assert_int_equal(report(&scene, false).fault, FAULT_UNTRUSTED);
    end_probe(&scene, 0, PROBE_FAILED, NOW);
    assert_step(request, NOW, "=-");
    assert_int_equal(report(&scene, false).fault, FAULT_UNREACHABLE);
    scene_free(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_working_best_wire_costs_one_probe_and_then_none),
        cmocka_unit_test(an_unexpected_demand_for_tls_is_checked_again_soon),
        cmocka_unit_test(a_lower_wire_never_wins_by_answering_sooner),
        cmocka_unit_test(probes_overlap_even_if_a_wire_connects_and_stalls),
        cmocka_unit_test(a_lower_route_is_probed_again_soon_without_waiting_for_the_dead),
        cmocka_unit_test(a_silent_guess_holds_up_only_a_thorough_call),
        cmocka_unit_test(all_waits_for_lower_wires_too),
        cmocka_unit_test(calls_that_come_together_share_a_probe),
        cmocka_unit_test(an_older_probe_does_not_overrule_a_newer),
        cmocka_unit_test(avoid_skips_the_whole_interface_unless_it_is_the_only_one),
        cmocka_unit_test(a_change_of_links_voids_only_what_it_touches),
        cmocka_unit_test(the_reason_names_every_better_wire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
