#include "services/transfer/queue/hook_call.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/daemon/stack.h"

struct task {
    struct context *ctx;
    struct arena arena;
    struct msg_hook_request request;
    struct error error;
};

static void finish(struct task *task, bool ok)
{
    if (!ok)
        log_warn("job %s: cannot have its %s command run: %s", task->request.job.name,
                 task->request.job.fault ? "on_failure" : "on_success", task->error.text);
    arena_free(&task->arena);
    free(task);
}

static void run(void *context)
{
    struct task *task = context;
    struct ipc_caller caller = {task->ctx->ipc, &task->arena, .error = &task->error};
    bool supervised = ipc_instance(caller.ipc, STACK_SUPERVISOR);
    finish(task,
           (supervised ? ipc_supervisor_hook : ipc_hooks_hook)(&caller, &task->request, NULL));
}

void hook_call(struct context *ctx, const struct msg_hook_request *request)
{
    struct task *task = memory_zeroed(sizeof *task);
    task->ctx = ctx;
    schema_copy(schema_hook_request(), &task->request, request, &task->arena);
    if (!context_spawn(ctx, "task", run, task, &task->error))
        finish(task, false);
}
