#include "services/mesh/traversal.h"

#include <string.h>
#include <time.h>

#include "lib/base/clock.h"
#include "services/mesh/forward/big_endian.h"
#include "services/mesh/nat/signal.h"
#include "services/mesh/peer_table.h"
#include "services/mesh/port_mapping.h"
#include "services/mesh/redial.h"
#include "services/mesh/search_ports.h"
#include "services/mesh/underlay.h"

#define HOP_LIMIT 64
#define HOLD_MS 2000 /* for the packets that were on the old path to have come */

_Static_assert(NAT_KNOWN_MAX >= IKE_PATHS_MAX, "room for the known paths");

static void on_signal(void *context, unsigned tunnel, bool routed, const uint8_t *bytes,
                      size_t size)
{
    struct mesh *mesh = context;
    const struct address link = {AF_INET6, {0xfe, 0x80}};
    const struct address *node = &mesh->members.at[tunnel]->info.prefix.address;
    struct address from = overlay_address(routed ? &mesh->prefix.address : &link, OVERLAY_PROBE),
                   to = overlay_address(routed ? node : &link, OVERLAY_PROBE);
    uint8_t packet[IPVIEW_HEADER6 + SIGNAL_SIZE_MAX] = {0x60, [6] = SIGNAL_PROTOCOL, HOP_LIMIT};
    be_put16(packet + 4, (uint32_t)size);
    memcpy(packet + 8, from.bytes, sizeof from.bytes);
    memcpy(packet + 24, to.bytes, sizeof to.bytes);
    memcpy(packet + IPVIEW_HEADER6, bytes, size);
    if (routed)
        dataplane_send_routed(mesh->plane, packet, IPVIEW_HEADER6 + size);
    else
        dataplane_send_link(mesh->plane, tunnel, packet, IPVIEW_HEADER6 + size);
}

static void on_probe(void *context, const struct tunnel_path *path, unsigned hops,
                     const uint8_t *bytes, size_t size)
{
    search_ports_send(((struct mesh *)context)->search_ports, path, hops, bytes, size);
}

static size_t own_endpoints(void *context, struct nat_endpoint *out)
{
    const struct mesh *mesh = context;
    out[0] = port_mapping_status(mesh->mapping).outside;
    size_t count = out[0].port != 0;
    return count + underlay_own_endpoints(host_links(mesh->host), mesh_config(mesh)->port,
                                          out + count, NAT_ENDPOINTS_MAX - count);
}

static size_t known_paths(void *context, unsigned tunnel, struct tunnel_path *out)
{
    const struct mesh *mesh = context;
    struct underlay_paths paths =
        underlay_find(host_links(mesh->host), mesh_config(mesh)->port, mesh->members.at[tunnel]);
    memcpy(out, paths.items, paths.count * sizeof *out);
    return paths.count;
}

static bool is_own(void *context, const struct address *address)
{
    return underlay_is_own(host_links(((struct mesh *)context)->host), address);
}

static enum nat_rank rank(void *context, const struct tunnel_path *path)
{
    return underlay_rank(host_links(((struct mesh *)context)->host), path);
}

static uint16_t open_ports(void *context)
{
    return search_ports_open(((struct mesh *)context)->search_ports);
}

static bool keep_port(void *context, uint16_t number)
{
    return search_ports_keep(((struct mesh *)context)->search_ports, number);
}

static void close_ports(void *context)
{
    search_ports_close(((struct mesh *)context)->search_ports);
}

static void on_dial(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct mesh *mesh = context;
    struct member *member = mesh->members.at[tunnel];
    log_debug("%s answers a probe at %s port %u", member->info.name,
              address_format(&path->remote).text, path->port);
    redial_at(member, path, clock_ms());
    mesh_tick_soon(mesh);
}

static void on_move(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    static struct log_limit lines;
    struct mesh *mesh = context;
    struct member *member = mesh->members.at[tunnel];
    if (log_allow(&lines))
        log_info("the tunnel to %s moves to a better link, at %s port %u", member->info.name,
                 address_format(&path->remote).text, path->port);
    member->holds_path_until = clock_ms() + HOLD_MS;
    ike_note_path(mesh->ike, tunnel, path, clock_ms());
}

bool traversal_receive_datagram(struct mesh *mesh, const struct tunnel_path *path,
                                const uint8_t *bytes, size_t size)
{
    if (path->transport != TUNNEL_UDP ||
        !nat_receive_datagram(mesh->nat, path, cursor_over(bytes, size), clock_ms()))
        return false;
    mesh_tick_soon(mesh);
    return true;
}

static void on_search_port(void *mesh, const struct tunnel_path *path, const uint8_t *bytes,
                           size_t size)
{
    traversal_receive_datagram(mesh, path, bytes, size);
}

static void look_again(void *context)
{
    struct mesh *mesh = context;
    for (size_t i = 0; i < mesh->members.count; i++)
        nat_look_again(mesh->nat, mesh->members.list[i]->tunnel, clock_ms());
    mesh_tick_soon(mesh);
}

static void follow_links(void *context)
{
    struct mesh *mesh = context;
    traversal_configure(mesh);
    port_mapping_renew(mesh->mapping);
    look_again(mesh);
}

static uint64_t date_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool traversal_open(struct mesh *mesh, EVP_PKEY *key, struct error *error)
{
    uint16_t port = mesh_config(mesh)->port;
    mesh->search_ports = search_ports_new(mesh, on_search_port, mesh);
    mesh->nat =
        nat_new(key, port, date_ms(),
                &(struct nat_hooks){on_signal, on_probe, own_endpoints, known_paths, is_own, rank,
                                    open_ports, keep_port, close_ports, on_dial, on_move, mesh});
    return (mesh->mapping = port_mapping_open(mesh->loop, port, look_again, mesh, error));
}

void traversal_close(struct mesh *mesh)
{
    port_mapping_close(mesh->mapping);
    loop_cancel(mesh->loop, follow_links, mesh);
    nat_free(mesh->nat);
    if (mesh->search_ports)
        search_ports_free(mesh->search_ports);
}

void traversal_configure(struct mesh *mesh)
{
    nat_configure(mesh->nat, mesh_config(mesh)->punch, underlay_best_rank(host_links(mesh->host)),
                  clock_ms());
    port_mapping_enable(mesh->mapping, mesh_config(mesh)->port_mapping);
}

/* Not at once: the change may have been noticed inside a hook, while ports were being opened. */
void traversal_links_changed(struct mesh *mesh)
{
    loop_after(mesh->loop, 0, follow_links, mesh);
}

static void note_tunnel(struct mesh *mesh, const struct member *member, int64_t now)
{
    if (!member->info.prefix.address.family)
        return;
    struct ike_status status = ike_status(mesh->ike, member->tunnel);
    struct nat_tunnel state = {status.state == IKE_UP, status.path.transport != TUNNEL_UDP,
                               status.sessions, status.path, TUNNELS_MAX};
    if (!state.up) {
        unsigned via = forward_table_segment_port(mesh->table, &member->info.prefix.address);
        state.via = via < TUNNELS_MAX && via != member->tunnel ? via : TUNNELS_MAX;
    }
    nat_note_tunnel(mesh->nat, member->tunnel, &state, now);
}

bool traversal_receive_packet(struct mesh *mesh, unsigned from, const uint8_t *packet, size_t size)
{
    struct ipview view;
    if (!ipview_read(&view, packet, size) || view.protocol != SIGNAL_PROTOCOL)
        return false;
    if (from >= TUNNELS_MAX || !view.ipv6 || view.partial)
        return true;
    struct address sender = bits_address(view.from, true);
    bool routed = ipview_scope(view.to, true) != IPVIEW_LINK;
    const struct member *member =
        routed ? peer_table_by_address(&mesh->members, &sender) : mesh->members.at[from];
    if (member) {
        note_tunnel(mesh, member, clock_ms());
        nat_receive_signal(mesh->nat, member->tunnel, routed, ipview_payload(&view), clock_ms());
        mesh_tick_soon(mesh);
    }
    return true;
}

int64_t traversal_tick(struct mesh *mesh, int64_t now)
{
    for (size_t i = 0; i < mesh->members.count; i++)
        note_tunnel(mesh, mesh->members.list[i], now);
    return nat_tick(mesh->nat, now);
}
