#include "services/gateway/crowd.h"

#include "lib/base/clock.h"

/* Which connections count towards a limit. */
struct group {
    size_t limit;
    const struct address *remote; /* NULL for any */
    bool strangers;               /* only those */
    bool requests;                /* only those that have a thread and have shown no ticket */
};

static bool is_in(struct connection *connection, const struct group *group)
{
    return !connection->cut && (!group->strangers || connection->stranger) &&
           (!group->remote || address_equal(&connection->arrival.remote, group->remote)) &&
           (!group->requests ||
            (connection->stage == CONNECTION_REQUEST && !connection_is_proven(connection)));
}

static bool is_full(struct gateway *gateway, const struct group *group)
{
    size_t count = 0;
    struct connection *each;
    TAILQ_FOREACH (each, &gateway->connections, link)
        count += is_in(each, group);
    return count >= group->limit;
}

/* The oldest that has shown no ticket gives way, so that idle callers cannot lock anyone out. */
static bool cut_oldest(struct gateway *gateway, const struct group *group)
{
    struct connection *each;
    TAILQ_FOREACH (each, &gateway->connections, link) {
        if (is_in(each, group) && !connection_is_proven(each)) {
            connection_refuse(each, REFUSAL_TOO_MANY,
                              "too many connections, so the oldest idle one goes");
            connection_cut(each);
            return true;
        }
    }
    return false;
}

static bool make_room(struct gateway *gateway, struct group group, bool for_stranger)
{
    struct group strangers = group;
    strangers.strangers = true;
    return !is_full(gateway, &group) || cut_oldest(gateway, &strangers) ||
           (!for_stranger && cut_oldest(gateway, &group));
}

bool crowd_admits(struct gateway *gateway, const struct address *remote, bool stranger)
{
    return make_room(gateway, (struct group){.limit = CONNECTIONS_PER_ADDRESS, .remote = remote},
                     stranger) &&
           make_room(gateway, (struct group){.limit = CONNECTIONS_MAX}, stranger);
}

bool crowd_admits_request(struct connection *connection)
{
    struct group all = {.limit = UNPROVEN_REQUESTS_MAX, .requests = true};
    struct group strangers = {.limit = STRANGER_REQUESTS_MAX, .strangers = true, .requests = true};
    return (!connection->stranger || make_room(connection->gateway, strangers, true)) &&
           make_room(connection->gateway, all, connection->stranger);
}

bool crowd_admits_handshake(const struct connection *connection)
{
    static const struct ratelimit_rate rate = {STRANGER_HANDSHAKES_BURST,
                                               STRANGER_HANDSHAKE_EVERY_MS};
    return !connection->stranger ||
           !ratelimit_take(&connection->gateway->handshakes, rate, clock_ms());
}
