/* One node against scripted neighbours, which behave like a plain router at its default intervals:
 * a Hello every 4 s, and no timestamps. */
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/babel/babel.h"
#include "services/mesh/babel/tuning.h"
#include "tests/unit/mesh/babel_packets.h"
#include "tests/unit/unit.h"

enum {
    LEFT,
    RIGHT,
    NEIGHBOURS
};
enum {
    NONE = -1,
    HELD = -2
};

#define STEP (10 * MS)
#define LOG_MAX 32768
#define OWN_ID 0xfdf4010203040506u
#define NET "2001:db8::/32"

struct script {
    bool mute, deaf; /* it sends no Hellos; it acknowledges nothing */
    uint16_t hello_seqno;
    int64_t hello_at;
    struct tlv log[LOG_MAX]; /* what the node sent to it; `unicast` tells how */
    size_t logged, answered;
};

static struct babel *babel;
static struct script scripts[NEIGHBOURS];
static int64_t now;

static void on_send(void *context, unsigned tunnel, const uint8_t *packet, size_t size)
{
    (void)context;
    struct script *script = &scripts[tunnel];
    struct tlv_reader reader;
    assert_true(tlv_read_start(&reader, &WIRE_NEIGHBOUR, packet, size));
    while (script->logged < LOG_MAX && tlv_read(&reader, &script->log[script->logged]))
        script->log[script->logged++].unicast = packet[24] != 0xff;
}

static void on_change(void *context)
{
    (void)context;
}

static void say_all(unsigned tunnel, const struct tlv *tlvs, size_t count)
{
    struct tlv_writer writer = {0};
    for (size_t i = 0; i < count; i++)
        tlv_write(&writer, &tlvs[i]);
    size_t size = tlv_write_finish(&writer, &WIRE_NEIGHBOUR, &TLV_GROUP);
    babel_receive(babel, tunnel, writer.packet, size, now, now);
    babel_tick(babel, now);
}

static void say(unsigned tunnel, struct tlv tlv)
{
    say_all(tunnel, &tlv, 1);
}

static void play(unsigned tunnel)
{
    struct script *script = &scripts[tunnel];
    for (size_t end = script->logged; script->answered < end; script->answered++) {
        const struct tlv *tlv = &script->log[script->answered];
        if (tlv->type == TLV_ACK_REQUEST && !script->deaf)
            say(tunnel, (struct tlv){.type = TLV_ACK, .opaque = tlv->opaque});
    }
    if (script->mute || now < script->hello_at)
        return;
    script->hello_at = now + 4 * SECONDS;
    say(tunnel, (struct tlv){.type = TLV_HELLO, .seqno = script->hello_seqno++, .interval = 400});
    say(tunnel, (struct tlv){.type = TLV_IHU, .metric = 96, .interval = 1200});
}

static void pass(int64_t time)
{
    for (int64_t end = now + time; now < end;) {
        now += STEP;
        play(LEFT);
        play(RIGHT);
        babel_tick(babel, now);
    }
}

static void clear_logs(void)
{
    pass(3 * STEP);
    for (int tunnel = 0; tunnel < NEIGHBOURS; tunnel++) {
        play(tunnel);
        scripts[tunnel].logged = scripts[tunnel].answered = 0;
    }
}

static struct babel_prefix prefix_of(const char *text)
{
    struct babel_prefix prefix = {0};
    assert_true(address_parse_subnet(text, &prefix.to));
    prefix.from.address.family = prefix.to.address.family;
    return prefix;
}

static struct tlv update(const char *prefix, uint64_t router_id, uint16_t seqno, uint16_t metric)
{
    return (struct tlv){.type = TLV_UPDATE,
                        .prefix = prefix_of(prefix),
                        .router_id = router_id,
                        .seqno = seqno,
                        .metric = metric,
                        .interval = 1600};
}

static struct tlv seqno_request(const char *prefix, uint64_t router_id, uint16_t seqno,
                                uint8_t hops)
{
    struct tlv request = update(prefix, router_id, seqno, 0);
    request.type = TLV_SEQNO_REQUEST;
    request.hops = hops;
    return request;
}

static struct tlv latest; /* that sent() counted */

static unsigned sent(unsigned tunnel, enum tlv_type type, const char *text)
{
    struct babel_prefix prefix = text ? prefix_of(text) : (struct babel_prefix){0};
    unsigned count = 0;
    pass(2 * STEP);
    for (size_t i = 0; i < scripts[tunnel].logged; i++) {
        const struct tlv *tlv = &scripts[tunnel].log[i];
        if (tlv->type == type && memcmp(&tlv->prefix, &prefix, sizeof prefix) == 0) {
            latest = *tlv;
            count++;
        }
    }
    return count;
}

struct finding {
    struct babel_prefix prefix;
    struct babel_route route;
    int tunnel;
    unsigned all;
};

static void visit(void *context, const struct babel_route *route)
{
    struct finding *finding = context;
    finding->all += !route->held;
    if ((route->selected || route->held) &&
        memcmp(&route->prefix, &finding->prefix, sizeof route->prefix) == 0) {
        finding->route = *route;
        finding->tunnel = route->held ? HELD : (int)route->tunnel;
    }
}

static struct finding find(const char *prefix)
{
    struct finding finding = {.prefix = prefix_of(prefix), .tunnel = NONE};
    babel_each_route(babel, visit, &finding);
    return finding;
}

static void originate(const char *prefix, bool own)
{
    babel_originate(babel, &(struct babel_origin){prefix_of(prefix), own}, 1, true, now);
}

static int set_up(void **state)
{
    (void)state;
    now = 1000 * SECONDS;
    memset(scripts, 0, sizeof scripts);
    babel = babel_new(&WIRE_NODE, 1, &(struct babel_hooks){on_send, on_change, NULL}, now);
    babel_link_up(babel, LEFT, now);
    babel_link_up(babel, RIGHT, now);
    pass(6 * SECONDS);
    clear_logs();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    babel_free(babel);
    return 0;
}

TEST(a_neighbour_without_timestamps_is_timed_by_its_acknowledgments)
{
    assert_int_equal(babel_link(babel, LEFT).rtt_ms, STEP / MS);
    assert_int_equal(babel_link(babel, LEFT).cost, COST_HOP + STEP / MS * COST_PER_MS);
}

TEST(a_cut_is_found_within_3_s_although_hellos_are_rare)
{
    scripts[LEFT].deaf = true;
    scripts[LEFT].hello_at = now + 3 * SECONDS;
    pass(2500 * MS);
    for (int i = 0; i < 200; i++) { /* its Hellos alone do not bring it back */
        assert_int_equal(babel_link(babel, LEFT).cost, BABEL_INFINITY);
        pass(100 * MS);
    }
    scripts[LEFT].deaf = false;
    pass(2 * SECONDS);
    assert_in_range(babel_link(babel, LEFT).cost, COST_OUTAGE, 2 * COST_OUTAGE);
}

TEST(a_neighbour_that_acknowledges_nothing_lives_by_its_hellos)
{
    scripts[LEFT].deaf = true;
    babel_link_up(babel, LEFT, now);
    pass(60 * SECONDS);
    assert_int_equal(babel_link(babel, LEFT).cost, COST_HOP);
    assert_true(babel_link(babel, LEFT).rtt_ms < 0);
    scripts[LEFT].mute = true;
    pass(15 * SECONDS);
    assert_false(babel_link(babel, LEFT).heard);
}

TEST(a_stall_of_this_node_is_no_cut)
{
    now += 10 * SECONDS;
    babel_tick(babel, now);
    assert_true(babel_link(babel, LEFT).heard);
}

static double rtt_after_stamps(int64_t away, int64_t waited)
{
    struct tlv pair[] = {
        {.type = TLV_HELLO, .unicast = true, .stamped = true, .stamps = {(uint32_t)(waited - 5)}},
        {.type = TLV_IHU,
         .metric = 96,
         .interval = 1200,
         .stamped = true,
         .stamps = {(uint32_t)(now - away), (uint32_t)-5}}};
    say_all(LEFT, pair, 2);
    return babel_link(babel, LEFT).rtt_ms;
}

TEST(timestamps_are_echoed_and_only_sensible_ones_count)
{
    for (int i = 0; i < 3; i++) {
        assert_int_equal(rtt_after_stamps(-SECONDS, 0), STEP / MS);
        assert_int_equal(rtt_after_stamps(200 * SECONDS, 199 * SECONDS), STEP / MS);
        assert_int_equal(rtt_after_stamps(SECONDS, 2 * SECONDS), STEP / MS);
    }
    assert_int_equal(rtt_after_stamps(SECONDS, 930 * MS), 70);
    uint32_t arrival = (uint32_t)now;
    pass(SECONDS);
    assert_true(sent(LEFT, TLV_IHU, NULL));
    assert_int_equal(latest.stamps[0], 930 * MS - 5);
    assert_int_equal(latest.stamps[1], arrival);
}

TEST(an_acknowledgment_is_unicast)
{
    say(LEFT, (struct tlv){.type = TLV_ACK_REQUEST, .opaque = 77, .interval = 1});
    assert_int_equal(sent(LEFT, TLV_ACK, NULL), 1);
    assert_true(latest.unicast && latest.opaque == 77);
}

TEST(a_route_is_passed_on_but_not_back)
{
    say(LEFT, update(NET, 7, 5, 100));
    assert_int_equal(find(NET).tunnel, LEFT);
    assert_int_equal(sent(LEFT, TLV_UPDATE, NET), 0);
    assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), 1);
    assert_int_equal(latest.metric, 100 + babel_link(babel, LEFT).cost);
    pass(UPDATE_INTERVAL);
    assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), 2);
}

TEST(the_next_update_leaves_before_the_time_that_the_last_promised)
{
    originate(NET, true);
    say(LEFT, (struct tlv){.type = TLV_ROUTE_REQUEST});
    assert_int_equal(sent(LEFT, TLV_UPDATE, NET), 1);
    pass(latest.interval * CENTISECOND - 500 * MS);
    assert_int_equal(sent(LEFT, TLV_UPDATE, NET), 2);
}

TEST(a_starving_node_holds_the_prefix_and_asks_until_a_route_is_feasible)
{
    say(LEFT, update(NET, 7, 0xffff, 100));
    say(RIGHT, update(NET, 7, 0xffff, 1000));
    clear_logs();
    say(LEFT, update(NET, 7, 0xffff, BABEL_INFINITY));
    assert_int_equal(find(NET).tunnel, HELD);
    pass(4 * SECONDS);
    assert_int_equal(sent(RIGHT, TLV_SEQNO_REQUEST, NET), 4);
    assert_true(latest.seqno == 0 && latest.router_id == 7);
    say(RIGHT, update(NET, 7, 0, 1000));
    assert_int_equal(find(NET).tunnel, RIGHT);
}

TEST(a_router_that_restarted_is_asked_again_after_each_step)
{
    say(LEFT, update(NET, 7, 20, 0));
    say(LEFT, (struct tlv){.type = TLV_UPDATE, .metric = BABEL_INFINITY});
    clear_logs();
    for (uint16_t seqno = 1; seqno < 20; seqno++) {
        say(LEFT, update(NET, 7, seqno, 0));
        assert_int_equal(sent(LEFT, TLV_SEQNO_REQUEST, NET), seqno);
    }
}

TEST(an_unfeasible_update_of_the_route_in_use_is_ignored_only_briefly)
{
    say(LEFT, update(NET, 7, 5, 100));
    clear_logs();
    say(LEFT, update(NET, 7, 5, 5000));
    assert_int_equal(sent(LEFT, TLV_SEQNO_REQUEST, NET), 1);
    assert_int_equal(find(NET).tunnel, LEFT);
    pass(UNFEASIBLE_GRACE + SWEEP_SPACING);
    assert_int_equal(find(NET).tunnel, HELD);
}

TEST(a_slightly_better_route_must_stay_better)
{
    say(LEFT, update(NET, 7, 5, 1000));
    say(RIGHT, update(NET, 7, 6, 950));
    pass(2 * SWITCH_AFTER);
    say(RIGHT, update(NET, 7, 6, 800));
    pass(SWITCH_AFTER / 2);
    assert_int_equal(find(NET).tunnel, LEFT);
    pass(SWITCH_AFTER);
    assert_int_equal(find(NET).tunnel, RIGHT);
    assert_true(sent(RIGHT, TLV_UPDATE, NET) && latest.metric == BABEL_INFINITY);
}

TEST(a_hold_ends_soon_only_if_the_retraction_is_acknowledged)
{
    for (int deaf = 0; deaf <= 1; deaf++) {
        scripts[RIGHT].deaf = deaf;
        babel_link_up(babel, RIGHT, now);
        say(LEFT, update(NET, 7, 5, 100));
        pass(10 * SECONDS);
        clear_logs();
        say(LEFT, update(NET, 7, 5, BABEL_INFINITY));
        pass(HOLD_LEAST + SECONDS);
        assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), deaf ? UPDATE_COPIES : 1);
        assert_int_equal(find(NET).tunnel, deaf ? HELD : NONE);
    }
    pass(HOLD_TIME(UPDATE_INTERVAL));
    assert_int_equal(find(NET).tunnel, NONE);
}

TEST(a_route_is_asked_for_before_it_expires)
{
    say(LEFT, update(NET, 7, 5, 100));
    pass(55 * SECONDS);
    assert_int_equal(sent(LEFT, TLV_ROUTE_REQUEST, NET), 1);
    assert_int_equal(find(NET).tunnel, LEFT);
    pass(2 * SECONDS);
    assert_int_equal(find(NET).tunnel, HELD);
}

/* A foreign router cannot tell that this node restarted, and would hand its old routes back. */
TEST(a_new_link_begins_by_retracting_everything_until_that_is_acknowledged)
{
    originate(NET, true);
    clear_logs();
    babel_link_up(babel, LEFT, now);
    scripts[LEFT].hello_at = now;
    scripts[LEFT].deaf = true;
    pass(UPDATE_TIMEOUT / 2);
    clear_logs();
    scripts[LEFT].deaf = false;
    pass(10 * SECONDS);
    assert_int_equal(sent(LEFT, TLV_UPDATE, NULL), 1);
    assert_true(sent(LEFT, TLV_UPDATE, NET) && latest.metric == 0);
}

TEST(a_jump_in_hello_numbers_is_a_restart)
{
    say(LEFT, update(NET, 7, 5, 100));
    scripts[LEFT].hello_seqno += 1000;
    scripts[LEFT].hello_at = now;
    pass(STEP);
    assert_int_equal(find(NET).tunnel, HELD);
    assert_int_equal(sent(LEFT, TLV_ROUTE_REQUEST, NULL), 1);
}

TEST(route_requests_are_answered_and_dumps_are_rationed)
{
    originate("10.0.0.0/8", false);
    clear_logs();
    say(LEFT, (struct tlv){.type = TLV_ROUTE_REQUEST, .prefix = prefix_of(NET)});
    assert_true(sent(LEFT, TLV_UPDATE, NET) && latest.metric == BABEL_INFINITY);
    say(LEFT, (struct tlv){.type = TLV_ROUTE_REQUEST, .prefix = prefix_of("10.0.0.0/8")});
    assert_true(sent(LEFT, TLV_UPDATE, "10.0.0.0/8") && latest.metric == 0);
    for (int i = 0; i < 50; i++) {
        say(RIGHT, (struct tlv){.type = TLV_ROUTE_REQUEST});
        pass(STEP);
    }
    assert_int_equal(sent(RIGHT, TLV_UPDATE, "10.0.0.0/8"), 1);
}

TEST(a_seqno_request_is_answered_or_forwarded_once)
{
    say(LEFT, update(NET, 7, 5, 100));
    clear_logs();
    say(RIGHT, seqno_request(NET, 7, 5, 9));
    assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), 1);
    say(RIGHT, seqno_request(NET, 8, 9, 9));
    assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), 2);
    say(RIGHT, seqno_request(NET, 7, 6, 1));
    say(LEFT, seqno_request(NET, 7, 6, 9));
    assert_int_equal(sent(LEFT, TLV_SEQNO_REQUEST, NET), 0);
    say(RIGHT, seqno_request(NET, 7, 6, 9));
    say(RIGHT, seqno_request(NET, 7, 6, 9));
    assert_int_equal(sent(LEFT, TLV_SEQNO_REQUEST, NET), 1);
    assert_true(latest.unicast && latest.hops == 8);
    say(LEFT, update(NET, 7, 6, 100));
    assert_int_equal(sent(RIGHT, TLV_UPDATE, NET), 3);
    assert_int_equal(latest.seqno, 6);
}

TEST(its_own_seqno_catches_up_after_a_start_and_later_rises_by_one)
{
    originate(NET, true);
    say(LEFT, seqno_request(NET, OWN_ID, 500, 9));
    assert_true(sent(LEFT, TLV_UPDATE, NET) && latest.seqno == 500);
    pass(CATCH_UP_TIME);
    say(LEFT, seqno_request(NET, OWN_ID, 900, 9));
    assert_true(sent(LEFT, TLV_UPDATE, NET) && latest.seqno == 501);
}

TEST(a_withdrawn_subnet_is_retracted_or_taken_from_another)
{
    originate(NET, false);
    say(LEFT, update(NET, 7, 5, 100));
    assert_int_equal(find(NET).tunnel, NONE);
    originate("10.0.0.0/8", false);
    assert_int_equal(find(NET).tunnel, LEFT);
    clear_logs();
    babel_originate(babel, NULL, 0, true, now);
    assert_true(sent(LEFT, TLV_UPDATE, "10.0.0.0/8") && latest.metric == BABEL_INFINITY);
    assert_int_equal(find("10.0.0.0/8").tunnel, HELD);
}

TEST(router_ids_tell_whose_route_it_is)
{
    say(LEFT, update("10.0.0.1/32", 0xfdf4000900000000, 1, 0));
    say(LEFT, update("10.0.0.2/32", 0xfdf5000900000000, 1, 0));
    say(LEFT, update("10.0.0.3/32", 7, 1, 0));
    struct babel_route own = find("10.0.0.1/32").route, subnet = find("10.0.0.2/32").route;
    assert_true(own.own && !subnet.own && address_equal(&own.node, &subnet.node));
    assert_string_equal(address_format(&own.node).text, "fdf4:9::");
    assert_int_equal(find("10.0.0.3/32").route.node.family, 0);
}

TEST(martians_and_claims_on_the_overlay_are_refused)
{
    static const char *const refused[] = {"0.0.0.0/32",
                                          "127.0.0.0/8",
                                          "169.254.1.0/24",
                                          "224.0.0.0/4",
                                          "255.255.255.255/32",
                                          "::/128",
                                          "::1/128",
                                          "fe80::/64",
                                          "ff02::/16",
                                          "fdf4::/16",
                                          "fdf4:9::1/128",
                                          "fdf4:8::/64",
                                          "fdf4:102:304:506::/64",
                                          "fdf4:102:304:506::1/128"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        say(LEFT, update(refused[i], 0xfdf4000900000000, 1, 0));
    say(LEFT, update("fdf4:102:304:506::/64", OWN_ID, 1, 0));
    say(LEFT, update(NET, OWN_ID, 1, 0));
    assert_int_equal(find(NET).all, 0);
    say(LEFT, update("fdf4:9::/64", 0xfdf4000900000000, 1, 0));
    say(LEFT, update("0.0.0.0/0", 7, 1, 0));
    say(LEFT, update("::/0", 7, 1, 0));
    assert_int_equal(find(NET).all, 3);
}

static void announce_many(unsigned tunnel, unsigned first, unsigned count)
{
    struct tlv tlvs[32], model = update("10.0.0.0/32", 7, 1, 0);
    for (unsigned n = first; n < first + count; n += COUNT_OF(tlvs)) {
        for (unsigned i = 0; i < COUNT_OF(tlvs); i++) {
            tlvs[i] = model;
            be_put16(tlvs[i].prefix.to.address.bytes + 2, n + i);
        }
        say_all(tunnel, tlvs, COUNT_OF(tlvs));
    }
}

TEST(a_neighbour_at_its_limit_leaves_room_for_others)
{
    announce_many(LEFT, 0, NEIGHBOUR_ROUTES_MAX + 64);
    assert_int_equal(find(NET).all, NEIGHBOUR_ROUTES_MAX);
    pass(SECONDS);
    /* Retracted prefixes are still remembered, and still count. */
    say(LEFT, (struct tlv){.type = TLV_UPDATE, .metric = BABEL_INFINITY});
    announce_many(LEFT, 2 * NEIGHBOUR_ROUTES_MAX, 64);
    assert_int_equal(find(NET).all, 0);
    say(RIGHT, update(NET, 8, 1, 0));
    assert_int_equal(find(NET).tunnel, RIGHT);
    pass(SOURCE_LIFE + SECONDS);
    announce_many(LEFT, 2 * NEIGHBOUR_ROUTES_MAX, 64);
    assert_int_equal(find(NET).all, 64);
}

TEST(a_prefix_has_only_so_many_sources)
{
    for (unsigned id = 1; id <= PREFIX_SOURCES_MAX + 1; id++) {
        say(LEFT, update(NET, id, 1, 0));
        pass(3 * STEP);
        assert_int_equal(find(NET).tunnel, id <= PREFIX_SOURCES_MAX ? LEFT : HELD);
    }
}

TEST(a_flood_is_ignored_until_it_stops)
{
    for (int i = 0; i < NEIGHBOUR_TLVS_BURST; i += 32)
        announce_many(LEFT, 0, 32);
    say(LEFT, update(NET, 7, 1, 0));
    assert_int_equal(find(NET).tunnel, NONE);
    pass(10 * STEP);
    say(LEFT, update(NET, 7, 1, 0));
    assert_int_equal(find(NET).tunnel, LEFT);
}

#define SCRIPTED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(a_neighbour_without_timestamps_is_timed_by_its_acknowledgments),
        SCRIPTED(a_cut_is_found_within_3_s_although_hellos_are_rare),
        SCRIPTED(a_neighbour_that_acknowledges_nothing_lives_by_its_hellos),
        SCRIPTED(a_stall_of_this_node_is_no_cut),
        SCRIPTED(timestamps_are_echoed_and_only_sensible_ones_count),
        SCRIPTED(an_acknowledgment_is_unicast),
        SCRIPTED(a_route_is_passed_on_but_not_back),
        SCRIPTED(the_next_update_leaves_before_the_time_that_the_last_promised),
        SCRIPTED(a_starving_node_holds_the_prefix_and_asks_until_a_route_is_feasible),
        SCRIPTED(a_router_that_restarted_is_asked_again_after_each_step),
        SCRIPTED(an_unfeasible_update_of_the_route_in_use_is_ignored_only_briefly),
        SCRIPTED(a_slightly_better_route_must_stay_better),
        SCRIPTED(a_hold_ends_soon_only_if_the_retraction_is_acknowledged),
        SCRIPTED(a_route_is_asked_for_before_it_expires),
        SCRIPTED(a_new_link_begins_by_retracting_everything_until_that_is_acknowledged),
        SCRIPTED(a_jump_in_hello_numbers_is_a_restart),
        SCRIPTED(route_requests_are_answered_and_dumps_are_rationed),
        SCRIPTED(a_seqno_request_is_answered_or_forwarded_once),
        SCRIPTED(its_own_seqno_catches_up_after_a_start_and_later_rises_by_one),
        SCRIPTED(a_withdrawn_subnet_is_retracted_or_taken_from_another),
        SCRIPTED(router_ids_tell_whose_route_it_is),
        SCRIPTED(martians_and_claims_on_the_overlay_are_refused),
        SCRIPTED(a_neighbour_at_its_limit_leaves_room_for_others),
        SCRIPTED(a_prefix_has_only_so_many_sources),
        SCRIPTED(a_flood_is_ignored_until_it_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
