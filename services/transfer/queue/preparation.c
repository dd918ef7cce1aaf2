#include "services/transfer/queue/preparation.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/transfer/queue/job_settings.h"

struct preparation {
    struct context *ctx;
    struct config *config;
    const struct jobconfig *job;
    preparation_fn *done; /* NULL once it is abandoned */
    void *context;
    struct arena arena;
    struct strings paths;
    struct msg_job_request request;
    struct error error;
    bool ok;
};

static void finish(void *context)
{
    struct preparation *self = context;
    if (self->done)
        self->done(self->context, self->ok ? &self->request : NULL, self->ok ? NULL : &self->error);
    config_release(self->config);
    arena_free(&self->arena);
    free(self);
}

static void run(void *context)
{
    struct preparation *self = context;
    self->ok = job_settings_request(self->ctx, self->config, self->job, self->paths, &self->request,
                                    &self->arena, &self->error);
    loop_post(self->ctx->loop, finish, self);
}

struct preparation *preparation_start(struct context *ctx, struct config *config,
                                      const struct jobconfig *job, struct strings paths,
                                      preparation_fn *done, void *context)
{
    struct preparation *self = memory_zeroed(sizeof *self);
    *self = (struct preparation){ctx, config_hold(config), job, done, .context = context};
    self->paths.items = arena_alloc(&self->arena, paths.count * sizeof *paths.items);
    for (size_t i = 0; i < paths.count; i++)
        self->paths.items[self->paths.count++] = arena_text(&self->arena, paths.items[i]);
    if (!context_spawn(ctx, "task", run, self, &self->error))
        loop_post(ctx->loop, finish, self);
    return self;
}

void preparation_abandon(struct preparation *preparation)
{
    preparation->done = NULL;
}
