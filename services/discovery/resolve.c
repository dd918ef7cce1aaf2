#include "services/discovery/resolve.h"

#include <netdb.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "proto/card.h"
#include "proto/overlay.h"
#include "proto/wire.h"

struct lookup {
    struct arena arena;
    const char *at, *key;
    void (*done)(void *context, const char *at, const char *key, const struct resolved *found);
    void *context;
    struct resolved found;
};

static void look_up(void *context)
{
    struct lookup *lookup = context;
    struct resolved *found = &lookup->found;
    struct addrinfo *answers;
    const char *host;
    if (!hostport_parse(lookup->at, &host, &(uint16_t){0}, &lookup->arena, &found->error))
        return;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);
    if (code) {
        error_set(&found->error, FAULT_UNREACHABLE, "cannot resolve %s: %s", host,
                  gai_strerror(code));
        return;
    }
    for (const struct addrinfo *each = answers; each && found->count < RESOLVE_ADDRESSES_MAX;
         each = each->ai_next)
        found->count += address_from_socket(each->ai_addr, &found->addresses[found->count], NULL);
    freeaddrinfo(answers);
}

static void finish(void *context)
{
    struct lookup *lookup = context;
    lookup->done(lookup->context, lookup->at, lookup->key, &lookup->found);
    arena_free(&lookup->arena);
    free(lookup);
}

void resolve_start(struct discovery *discovery, const char *at, const char *key,
                   void (*done)(void *context, const char *at, const char *key,
                                const struct resolved *found),
                   void *context)
{
    struct lookup *lookup = memory_zeroed(sizeof *lookup);
    lookup->at = arena_text(&lookup->arena, at);
    lookup->key = arena_text(&lookup->arena, key);
    lookup->done = done;
    lookup->context = context;
    workqueue_run(discovery->workqueue, look_up, finish, lookup);
}

void resolve_add_endpoints(struct msg_peer *peer, const struct resolved *found, struct arena *arena)
{
    struct msg_endpoint *all =
        arena_alloc(arena, (peer->endpoints.count + found->count) * sizeof *all);
    size_t count = 0;
    for (; count < peer->endpoints.count && count + found->count < LIMIT_ADDRESSES; count++)
        all[count] = peer->endpoints.items[count];
    for (size_t i = 0; i < found->count; i++)
        all[count++] =
            (struct msg_endpoint){arena_text(arena, address_format(&found->addresses[i]).text),
                                  wire_name(WIRE_UNKNOWN), CARD_SOURCE_AT};
    peer->endpoints.items = all;
    peer->endpoints.count = count;
}
