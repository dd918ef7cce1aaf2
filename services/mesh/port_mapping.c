#include "services/mesh/port_mapping.h"

#include <stdlib.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/daemon/workqueue.h"
#include "lib/os/random.h"
#include "services/mesh/port_request.h"

#define SETTLE_MS 500
#define RENEW_MS 120000 /* also finds a router that has restarted, or has a new address */
#define RETRY_MS 5000   /* doubled up to RENEW_MS; also the least between renewals */

struct port_mapping {
    struct loop *loop;
    struct workqueue *queue;
    loop_fn *changed;
    void *context;
    bool enabled, busy, again, closing;
    int64_t retry_ms;
    struct port_mapping_status status;
    char problem[ERROR_TEXT_MAX];

    /* While `busy`, these are the task's. */
    bool maps;
    struct port_request request;
    struct error error;
};

static void start(void *context);

static void work(void *context)
{
    struct port_mapping *mapping = context;
    if (!mapping->maps)
        port_request_release(&mapping->request);
    if (!mapping->maps || port_request_map(&mapping->request, &mapping->error))
        *mapping->error.text = '\0';
}

static void publish(struct port_mapping *mapping)
{
    const struct port_request *request = &mapping->request;
    struct nat_endpoint before = mapping->status.outside,
                        now = request->protocol ? request->outside : (struct nat_endpoint){0};
    mapping->status.protocol = request->protocol;
    mapping->status.outside = now;
    text_copy(mapping->problem, sizeof mapping->problem,
              now.port && address_is_private(&now.address)
                  ? "the router is itself behind NAT, so its forwarded port is not on the internet"
                  : mapping->error.text);
    if (before.port == now.port && address_equal(&before.address, &now.address))
        return;
    if (now.port)
        log_info("the router forwards %s port %u here, by %s", address_format(&now.address).text,
                 now.port, request->protocol);
    mapping->changed(mapping->context);
}

static void done(void *context)
{
    struct port_mapping *mapping = context;
    mapping->busy = false;
    if (mapping->closing)
        return;
    publish(mapping);
    bool mapped = mapping->request.protocol;
    int64_t wait = mapped ? (int64_t)mapping->request.lifetime * 1000 / 2 : mapping->retry_ms;
    wait = wait < RETRY_MS ? RETRY_MS : wait > RENEW_MS ? RENEW_MS : wait;
    mapping->retry_ms = mapped ? RETRY_MS : 2 * wait;
    if (mapping->again || mapping->enabled)
        loop_after(mapping->loop, mapping->again ? SETTLE_MS : wait, start, mapping);
}

static void start(void *context)
{
    struct port_mapping *mapping = context;
    mapping->again = mapping->busy;
    if (mapping->busy)
        return;
    mapping->busy = true;
    mapping->maps = mapping->enabled;
    workqueue_run(mapping->queue, work, done, mapping);
}

struct port_mapping *port_mapping_open(struct loop *loop, uint16_t port, loop_fn *changed,
                                       void *context, struct error *error)
{
    struct workqueue *queue = workqueue_open(loop, "port mapping", 1, error);
    if (!queue)
        return NULL;
    struct port_mapping *mapping = memory_zeroed(sizeof *mapping);
    *mapping = (struct port_mapping){loop, queue, changed, context,
                                     .request = {port, .cancel_fd = *workqueue_cancel_fd(queue)}};
    mapping->status.problem = mapping->problem;
    random_bytes(mapping->request.nonce, sizeof mapping->request.nonce);
    return mapping;
}

void port_mapping_close(struct port_mapping *mapping)
{
    if (!mapping)
        return;
    mapping->closing = true;
    loop_cancel(mapping->loop, start, mapping);
    workqueue_close(mapping->queue);
    mapping->request.cancel_fd = -1;
    port_request_release(&mapping->request);
    free(mapping);
}

void port_mapping_enable(struct port_mapping *mapping, bool enabled)
{
    if (enabled == mapping->enabled)
        return;
    mapping->enabled = enabled;
    mapping->retry_ms = RETRY_MS;
    start(mapping);
}

void port_mapping_renew(struct port_mapping *mapping)
{
    mapping->retry_ms = RETRY_MS;
    if (mapping->enabled)
        loop_after(mapping->loop, SETTLE_MS, start, mapping);
}

struct port_mapping_status port_mapping_status(const struct port_mapping *mapping)
{
    return mapping->status;
}
