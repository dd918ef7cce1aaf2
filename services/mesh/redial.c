#include "services/mesh/redial.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "services/mesh/tcp_fallback.h"
#include "services/mesh/underlay.h"

#define QUICK_DIALS 5
#define QUICK_MS 1000
#define EXPECTED_MS 3000 /* for a member that has answered before, or has an endpoint */
#define UNEXPECTED_MS 30000
#define ANSWERED_MS 10000 /* for which a path that answered a probe is dialled first */

struct lookup {
    struct mesh *mesh;
    struct member *member; /* NULL once nobody wants the answer */
    char *host;
    struct addrinfo *found;
    int code;
};

static void dial(struct mesh *mesh, struct member *member, int64_t now)
{
    struct underlay_paths paths =
        underlay_find(host_links(mesh->host), mesh_config(mesh)->port, member);
    tcp_fallback_add_paths(mesh, member, &paths);
    if (paths.count)
        ike_initiate(mesh->ike, member->tunnel, paths.items, paths.count, now);
    if (paths.count || member->resolved_count || !member->info.endpoint.host)
        snprintf(member->problem, sizeof member->problem, "%s",
                 paths.count              ? ""
                 : member->resolved_count ? "its endpoint is on an overlay or an ignored link"
                                          : "no address to dial; waiting for it to dial");
}

static void look_up(void *context)
{
    struct lookup *lookup = context;
    lookup->code = getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM},
                               &lookup->found);
}

/* Returns whether the addresses are new. */
static bool handle_answer(struct member *member, const struct lookup *lookup)
{
    struct address found[COUNT_OF(member->resolved)] = {0};
    size_t count = 0;
    bool fresh = false;
    for (const struct addrinfo *each = lookup->found; each && count < COUNT_OF(found);
         each = each->ai_next)
        count += address_from_socket(each->ai_addr, &found[count], NULL);
    for (size_t i = 0; i < count; i++) {
        size_t n = 0;
        while (n < member->resolved_count && !address_equal(&member->resolved[n], &found[i]))
            n++;
        fresh = fresh || n == member->resolved_count;
    }
    memcpy(member->resolved, found, sizeof found);
    member->resolved_count = count;
    return fresh;
}

/* When a lookup fails the addresses before it stay: the resolver may be behind this very tunnel. */
static void looked_up(void *context)
{
    struct lookup *lookup = context;
    struct member *member = lookup->member;
    if (member) {
        member->lookup = NULL;
        if (lookup->code)
            snprintf(member->problem, sizeof member->problem, "cannot resolve %s: %s", lookup->host,
                     gai_strerror(lookup->code));
        else if (handle_answer(member, lookup))
            dial(lookup->mesh, member, clock_ms());
        mesh_tick_soon(lookup->mesh);
    }
    if (!lookup->code)
        freeaddrinfo(lookup->found);
    free(lookup->host);
    free(lookup);
}

/* A dial does not wait for the lookup; if that finds new addresses, it dials again. */
static void resolve(struct mesh *mesh, struct member *member)
{
    const char *host = member->info.endpoint.host;
    if (!host || member->lookup)
        return;
    if (address_parse(host, &member->resolved[0])) {
        member->resolved_count = 1;
        return;
    }
    member->lookup = memory_zeroed(sizeof *member->lookup);
    *member->lookup = (struct lookup){mesh, member, .host = memory_text(host)};
    workqueue_run(mesh->lookups, look_up, looked_up, member->lookup);
}

static int64_t pause_after(const struct member *member)
{
    int64_t longest = member->path.port || member->info.endpoint.host ? EXPECTED_MS : UNEXPECTED_MS;
    int64_t pause = QUICK_MS * (1 + (int64_t)(member->dials / QUICK_DIALS));
    return pause < longest ? pause : longest;
}

int64_t redial_tick(struct mesh *mesh, struct member *member, int64_t now)
{
    if (member->state == IKE_UP || now >= member->answered_until)
        member->answered.port = 0;
    if (member->state == IKE_UP || !member->info.has_key) {
        redial_soon(member);
        return INT64_MAX;
    }
    if (now >= member->dial_at) {
        resolve(mesh, member);
        dial(mesh, member, now);
        member->dial_at = now + pause_after(member);
        member->dials++;
    }
    return member->dial_at;
}

/* Dials stay half a second apart, however many changes come. */
void redial_soon(struct member *member)
{
    int64_t earliest = member->dial_at - pause_after(member) + QUICK_MS / 2;
    member->dial_at = member->dials ? earliest : member->dial_at;
    member->dials = 0;
}

void redial_at(struct member *member, const struct tunnel_path *path, int64_t now)
{
    member->answered = *path;
    member->answered_until = now + ANSWERED_MS;
    member->dial_at = now;
    member->dials = 0;
}

void redial_cancel_lookup(struct member *member)
{
    if (member->lookup)
        member->lookup->member = NULL;
    member->lookup = NULL;
    member->resolved_count = 0;
}
