#include "services/mesh/tcp_fallback.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/log.h"

#define UDP_DIALS 2 /* a second apart, and each is retransmitted */
#define PATHS_MAX (IKE_PATHS_MAX / 2)
#define TRY_FIRST_MS 250 /* TCP may only have won a race with a peer that was starting */
#define TRY_MAX_MS 10000

void tcp_fallback_configure(struct mesh *mesh)
{
    struct error error;
    bool known = *mesh->tcp_problem;
    *mesh->tcp_problem = '\0';
    if (dataplane_listen_tcp(mesh->plane, meshconfig_tcp_port(mesh_config(mesh)), &error))
        return;
    snprintf(mesh->tcp_problem, sizeof mesh->tcp_problem,
             "%.200s, so a peer whose UDP is blocked cannot dial this node; %s", error.text,
             error.number == EACCES ? "grant CAP_NET_BIND_SERVICE, or set another `tcp_port`"
                                    : "set another `tcp_port`");
    if (!known)
        log_warn("%s", mesh->tcp_problem);
}

static bool has_path(const struct underlay_paths *paths, const struct tunnel_path *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (tunnel_same_remote(&paths->items[i], path))
            return true;
    return false;
}

/* A foreign router is dialled over UDP alone, since few have TCP and none says so. */
void tcp_fallback_add_paths(const struct mesh *mesh, const struct member *member,
                            struct underlay_paths *paths)
{
    const struct msg_peer *peer = member->info.peer;
    if (!peer || member->dials < UDP_DIALS || !meshconfig_tcp_port(mesh_config(mesh)))
        return;
    struct underlay_paths tcp = {0};
    for (size_t i = 0; i < paths->count && tcp.count < PATHS_MAX; i++) {
        const struct tunnel_path *udp = &paths->items[i];
        struct tunnel_path path = {udp->remote,
                                   peer->mesh_tcp_port ? (uint16_t)peer->mesh_tcp_port : udp->port,
                                   .transport = TUNNEL_TCP_DIALLED};
        if (!address_is_link_local(&path.remote) && !has_path(&tcp, &path))
            tcp.items[tcp.count++] = path;
    }
    if (paths->count > IKE_PATHS_MAX - tcp.count)
        paths->count = IKE_PATHS_MAX - tcp.count;
    for (size_t i = 0; i < tcp.count; i++)
        paths->items[paths->count++] = tcp.items[i];
}

int64_t tcp_fallback_tick(struct mesh *mesh, struct member *member, int64_t now)
{
    if (member->state != IKE_UP ||
        ike_status(mesh->ike, member->tunnel).path.transport != TUNNEL_TCP_DIALLED) {
        member->try_udp_ms = 0;
        return INT64_MAX;
    }
    if (member->try_udp_ms && now < member->try_udp_at)
        return member->try_udp_at;
    if (member->try_udp_ms) {
        struct underlay_paths paths =
            underlay_find(host_links(mesh->host), mesh_config(mesh)->port, member);
        if (!ike_try_paths(mesh->ike, member->tunnel, paths.items, paths.count, now))
            return member->try_udp_at = now + TRY_FIRST_MS;
    }
    int64_t wait = member->try_udp_ms ? 2 * member->try_udp_ms : TRY_FIRST_MS;
    member->try_udp_ms = wait < TRY_MAX_MS ? wait : TRY_MAX_MS;
    return member->try_udp_at = now + member->try_udp_ms;
}
