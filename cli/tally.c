#include "cli/tally.h"

#include <string.h>

#include "lib/base/clock.h"

static double elapsed(const struct tally *tally)
{
    return (double)(clock_ns() - tally->started_ns) / 1e9;
}

void tally_open(struct tally *tally, const struct msg_job_request *request)
{
    *tally = (struct tally){.started_ns = clock_ns()};
    schema_clear(schema_job(), &tally->job);
    tally->job.id = request->id;
    tally->job.action = request->action;
    tally->job.peer = request->peer;
    tally->job.state = "connecting";
}

static bool same_wire(const struct msg_job_wire *a, const struct msg_job_wire *b)
{
    return strcmp(a->interface, b->interface) == 0 && strcmp(a->kind, b->kind) == 0 &&
           a->tls == b->tls;
}

static void add_earlier(struct tally *tally)
{
    struct msg_job *job = &tally->job;
    size_t earlier = tally->earlier.routes.count, count = earlier;
    struct msg_job_wire *wires =
        arena_alloc(&tally->arena, (earlier + job->routes.count) * sizeof *wires);
    memcpy(wires, tally->earlier.routes.items, earlier * sizeof *wires);
    for (size_t i = 0; i < job->routes.count; i++) {
        size_t place = 0;
        while (place < count && !same_wire(&wires[place], &job->routes.items[i]))
            place++;
        uint64_t before = wires[place].bytes;
        wires[place] = job->routes.items[i];
        wires[place].bytes += before;
        count += place == count;
    }
    job->routes.items = wires;
    job->routes.count = count;
    job->wire_bytes += tally->earlier.wire_bytes;
}

void tally_update(struct tally *tally, const struct msg_job *attempt)
{
    arena_reset(&tally->arena);
    schema_copy(schema_job(), &tally->job, attempt, &tally->arena);
    tally->job.seconds = elapsed(tally);
    if (tally->earlier.routes.count)
        add_earlier(tally);
}

unsigned tally_restart(struct tally *tally, const char *reason)
{
    struct msg_job *job = &tally->job;
    uint64_t reached = job->bytes_done + job->files_done;
    tally->fruitless = reached > tally->furthest ? 0 : tally->fruitless + 1;
    if (reached > tally->furthest)
        tally->furthest = reached;
    for (size_t i = 0; i < job->routes.count; i++)
        job->routes.items[i].active = false;
    job->state = "waiting";
    job->reason = reason;
    job->ended = false;
    /* The total still points into the old arena, so it is copied before that goes. */
    struct arena fresh = {0};
    schema_copy(schema_job(), &tally->earlier, job, &fresh);
    arena_free(&tally->earlier_arena);
    tally->earlier_arena = fresh;
    *job = tally->earlier;
    return tally->fruitless;
}

void tally_end(struct tally *tally, const char *state, const char *reason)
{
    tally->job.state = state;
    tally->job.reason = arena_text(&tally->arena, reason);
    tally->job.fault = FAULT_FAILED;
    tally->job.ended = true;
    tally->job.seconds = elapsed(tally);
}

void tally_close(struct tally *tally, struct msg_job *out, struct arena *arena)
{
    schema_copy(schema_job(), out, &tally->job, arena);
    arena_free(&tally->arena);
    arena_free(&tally->earlier_arena);
}
