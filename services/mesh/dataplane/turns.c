#include "services/mesh/dataplane/turns.h"

#include <stdbool.h>

void turns_init(struct turns *turns)
{
    *turns = (struct turns){0};
    pthread_mutex_init(&turns->lock, NULL);
    pthread_cond_init(&turns->moved, NULL);
}

void turns_destroy(struct turns *turns)
{
    pthread_cond_destroy(&turns->moved);
    pthread_mutex_destroy(&turns->lock);
}

uint64_t turns_take(struct turns *turns)
{
    pthread_mutex_lock(&turns->lock);
    while (turns->next - turns->oldest == TURNS_OPEN_MAX)
        pthread_cond_wait(&turns->moved, &turns->lock);
    uint64_t ticket = turns->next++;
    turns->lanes[ticket % TURNS_OPEN_MAX] = TURNS_ALL_LANES;
    pthread_mutex_unlock(&turns->lock);
    return ticket;
}

static bool is_held(const struct turns *turns, uint64_t ticket, uint64_t lanes)
{
    for (uint64_t earlier = turns->oldest; earlier < ticket; earlier++)
        if (turns->lanes[earlier % TURNS_OPEN_MAX] & lanes)
            return true;
    return false;
}

/* A batch with no packets keeps one lane, since none would mark it as done. */
void turns_wait(struct turns *turns, uint64_t ticket, uint64_t lanes)
{
    pthread_mutex_lock(&turns->lock);
    turns->lanes[ticket % TURNS_OPEN_MAX] = lanes ? lanes : 1;
    pthread_cond_broadcast(&turns->moved);
    while (is_held(turns, ticket, lanes))
        pthread_cond_wait(&turns->moved, &turns->lock);
    pthread_mutex_unlock(&turns->lock);
}

void turns_finish(struct turns *turns, uint64_t ticket)
{
    pthread_mutex_lock(&turns->lock);
    turns->lanes[ticket % TURNS_OPEN_MAX] = 0;
    while (turns->oldest < turns->next && !turns->lanes[turns->oldest % TURNS_OPEN_MAX])
        turns->oldest++;
    pthread_cond_broadcast(&turns->moved);
    pthread_mutex_unlock(&turns->lock);
}
