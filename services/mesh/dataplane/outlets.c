#include "services/mesh/dataplane/outlets.h"

#include "lib/os/wakeup.h"
#include "services/mesh/dataplane/esp_input.h"
#include "services/mesh/dataplane/workers.h"

#define RELEASE_MS 2000 /* after the last read over TCP, the loop's batch gives its memory back */

struct tx_outlet outlets_find(const struct dataplane *plane, const struct tunnel_path *path)
{
    if (path->transport != TUNNEL_UDP)
        return (struct tx_outlet){.tcp = tcp_table_find(plane->tcp, path)};
    for (size_t i = 0; path->local_port && i < plane->source_count; i++)
        if (plane->sources[i].added.number == path->local_port)
            return (struct tx_outlet){.port = &plane->sources[i].added};
    return (struct tx_outlet){.port = path->local_port ? NULL : &plane->port};
}

static void release_memory(void *context)
{
    batch_release_memory(((struct dataplane *)context)->batch);
}

static void on_tcp_begin(void *context)
{
    batch_begin(((struct dataplane *)context)->batch, NULL);
}

static void on_tcp_end(void *context)
{
    struct dataplane *plane = context;
    batch_finish(plane->batch);
    loop_after(plane->loop, RELEASE_MS, release_memory, plane);
}

static bool on_tcp_message(void *context, const struct tunnel_path *path, struct cursor message)
{
    return esp_input_message(((struct dataplane *)context)->batch, path, message);
}

static bool is_used(void *context, const struct tunnel_path *path)
{
    const struct dataplane *plane = context;
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        if (plane->tunnels[i].tx.child && tunnel_same_remote(&plane->tunnels[i].tx.path, path))
            return true;
    return false;
}

/* A stranger's connection is no tunnel's, and so pauses no worker. */
static void on_tcp_changed(void *context, const struct tunnel_path *path)
{
    struct dataplane *plane = context;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct tx *tx = &plane->tunnels[i].tx;
        if (!tunnel_same_remote(&tx->path, path))
            continue;
        workers_pause(plane->workers);
        tx_set_outlet(tx, outlets_find(plane, path));
        workers_resume(plane->workers);
    }
}

void outlets_open(struct dataplane *plane)
{
    plane->tcp = tcp_table_new(plane->loop, &plane->counters,
                               &(struct tcp_table_hooks){on_tcp_begin, on_tcp_end, on_tcp_message,
                                                         is_used, on_tcp_changed, plane});
}

void outlets_close(struct dataplane *plane)
{
    tcp_table_free(plane->tcp);
    loop_cancel(plane->loop, release_memory, plane);
    for (size_t i = 0; i < plane->source_count; i++) {
        udp_close(&plane->sources[i].added);
        flow_order_destroy(&plane->sources[i].order);
        pthread_mutex_destroy(&plane->sources[i].reading);
    }
}

struct rx_source *outlets_add_source(struct dataplane *plane, int fd, bool is_tun)
{
    struct rx_source *source = &plane->sources[plane->source_count];
    source->fd = fd;
    source->is_tun = is_tun;
    pthread_mutex_init(&source->reading, NULL);
    flow_order_init(&source->order);
    plane->source_count++;
    return source;
}

/* While the workers are paused. */
static void port_changed(struct dataplane *plane, uint16_t number)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct tx *tx = &plane->tunnels[i].tx;
        if (tx->path.local_port == number)
            tx_set_outlet(tx, outlets_find(plane, &tx->path));
    }
    wakeup_signal(plane->tx_shared.wakeup);
}

bool outlets_add_port(struct dataplane *plane, struct udp_port *port)
{
    struct rx_source *source = NULL;
    size_t added = 0;
    for (size_t i = 0; i < plane->source_count; i++) {
        added += plane->sources[i].added.number != 0;
        source = plane->sources[i].fd < 0 ? &plane->sources[i] : source;
    }
    if (added == ADDED_PORTS_MAX || !port->number)
        return false;
    workers_pause(plane->workers);
    source = source ? source : outlets_add_source(plane, -1, false);
    source->added = *port;
    source->fd = port->sockets[0];
    port->socket_count = 0;
    port_changed(plane, port->number);
    workers_resume(plane->workers);
    return true;
}

void outlets_remove_port(struct dataplane *plane, uint16_t number)
{
    for (size_t i = 0; number && i < plane->source_count; i++) {
        struct rx_source *source = &plane->sources[i];
        if (source->added.number != number)
            continue;
        workers_pause(plane->workers);
        source->fd = -1;
        source->added.number = 0;
        udp_close(&source->added);
        port_changed(plane, number);
        workers_resume(plane->workers);
    }
}
