#include "services/mesh/dataplane/flow_order.h"

#include <stdbool.h>

void flow_order_init(struct flow_order *order)
{
    *order = (struct flow_order){0};
    pthread_mutex_init(&order->lock, NULL);
    pthread_cond_init(&order->moved, NULL);
}

void flow_order_destroy(struct flow_order *order)
{
    pthread_cond_destroy(&order->moved);
    pthread_mutex_destroy(&order->lock);
}

uint64_t flow_order_begin(struct flow_order *order)
{
    pthread_mutex_lock(&order->lock);
    while (order->next - order->oldest == FLOW_ORDER_OPEN_MAX)
        pthread_cond_wait(&order->moved, &order->lock);
    uint64_t serial = order->next++;
    order->flows[serial % FLOW_ORDER_OPEN_MAX] = FLOW_ORDER_ALL;
    pthread_mutex_unlock(&order->lock);
    return serial;
}

static bool is_held(const struct flow_order *order, uint64_t serial, uint64_t flows)
{
    for (uint64_t earlier = order->oldest; earlier < serial; earlier++)
        if (order->flows[earlier % FLOW_ORDER_OPEN_MAX] & flows)
            return true;
    return false;
}

/* A batch with no packets keeps one bit, since none would mark it as done. */
void flow_order_wait(struct flow_order *order, uint64_t serial, uint64_t flows)
{
    pthread_mutex_lock(&order->lock);
    order->flows[serial % FLOW_ORDER_OPEN_MAX] = flows ? flows : 1;
    pthread_cond_broadcast(&order->moved);
    while (is_held(order, serial, flows))
        pthread_cond_wait(&order->moved, &order->lock);
    pthread_mutex_unlock(&order->lock);
}

void flow_order_finish(struct flow_order *order, uint64_t serial)
{
    pthread_mutex_lock(&order->lock);
    order->flows[serial % FLOW_ORDER_OPEN_MAX] = 0;
    while (order->oldest < order->next && !order->flows[order->oldest % FLOW_ORDER_OPEN_MAX])
        order->oldest++;
    pthread_cond_broadcast(&order->moved);
    pthread_mutex_unlock(&order->lock);
}
