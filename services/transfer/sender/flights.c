#include "services/transfer/sender/flights.h"

#include <stdlib.h>

#include "lib/memory.h"

struct flight {
    struct request request;
    int64_t left;
};

void flights_init(struct flights *flights)
{
    *flights = (struct flights){.ring = memory_resize(NULL, FLIGHTS_MAX, sizeof *flights->ring)};
}

void flights_free(struct flights *flights)
{
    free(flights->ring);
}

void flights_board(struct flights *flights, const struct request *request, int64_t left)
{
    flights->ring[(flights->first + flights->count) % FLIGHTS_MAX] =
        (struct flight){*request, left};
    if (left && !flights->loaded++)
        flights->oldest = left;
}

void flights_launch(struct flights *flights)
{
    flights->count++;
}

bool flights_land(struct flights *flights, struct request *out)
{
    if (!flights->count)
        return false;
    const struct flight *flight = &flights->ring[flights->first];
    *out = flight->request;
    flights->loaded -= flight->left != 0;
    flights->first = (flights->first + 1) % FLIGHTS_MAX;
    flights->count--;
    if (!flights->loaded)
        flights->oldest = 0;
    else if (flights->ring[flights->first].left)
        flights->oldest = flights->ring[flights->first].left;
    return true;
}
