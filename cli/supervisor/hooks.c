#include "cli/supervisor/hooks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/daemon/notify.h"
#include "lib/os/fd.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

#define OUTPUT_KEPT 400
#define KILL_MS 3000 /* after SIGTERM */
#define FACTS_MAX 24
/* A service manager's PATH lacks the folders that a login shell adds. */
#define MORE_PATH "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"

/* One command of one job. If it is asked for while it runs, it runs once more, with the newest
 * facts. */
struct hook {
    LIST_ENTRY(hook) link;
    struct hooks *hooks;
    char name[LIMIT_WORD + 1];
    bool on_failure, wanted, timed_out;
    struct arena arena;
    struct msg_hook_request facts;
    pid_t pid;                  /* of its shell and its process group, or 0 */
    int output;                 /* or -1 */
    char said[OUTPUT_KEPT + 1]; /* the end of its output */
    char problem[ERROR_TEXT_MAX];
};

static const char *key_of(const struct hook *hook)
{
    return hook->on_failure ? "on_failure" : "on_success";
}

/* NULL unless the config has the command. */
static const struct jobconfig *job_of(const struct hooks *hooks, const char *name, bool on_failure)
{
    const struct jobconfig *job = jobconfig_find(&hooks->daemon->config->jobs, name);
    return job && *(on_failure ? job->on_failure : job->on_success) ? job : NULL;
}

struct environment {
    struct arena *arena;
    char **items;
    size_t count;
};

/* A reason may hold a peer's words or a file's name, and a command may print it. */
static void add_text(struct environment *out, const char *name, const char *value)
{
    out->items[out->count++] =
        arena_format(out->arena, "FOURWIRE_%s=%s", name, text_printable(out->arena, value));
}

static void add_number(struct environment *out, const char *name, uint64_t value)
{
    add_text(out, name, arena_format(out->arena, "%" PRIu64, value));
}

static void add_facts(struct environment *out, const struct jobconfig *config,
                      const struct msg_hook_request *facts)
{
    const struct msg_job *job = &facts->job;
    add_text(out, "JOB", config->name);
    add_text(out, "ID", job->id);
    add_text(out, "FROM", config->from.items[0]);
    add_text(out, "TO", config->to);
    add_text(out, "STATE", job->state);
    add_number(out, "CODE", job->fault);
    add_text(out, "CAUSE", job->fault ? error_cause_name(job->cause) : "");
    add_text(out, "REASON", job->reason);
    add_number(out, "FILES", job->files_done);
    add_number(out, "SKIPPED", job->skipped);
    add_number(out, "FAILED", job->failed);
    add_number(out, "BYTES",
               job->bytes_done > job->skipped_bytes ? job->bytes_done - job->skipped_bytes : 0);
    add_text(out, "SECONDS", arena_format(out->arena, "%.0f", job->seconds));
    add_number(out, "FAILURES", facts->record.failures);
    add_number(out, "LAST_SUCCESS", (uint64_t)facts->record.last_success);
}

static bool is_set(const struct environment *environment, size_t among, const char *entry)
{
    for (size_t i = 0; i < among; i++) {
        if (strncmp(environment->items[i], entry, strcspn(entry, "=") + 1) == 0)
            return true;
    }
    return false;
}

static char **make_environment(const struct hook *hook, const struct jobconfig *job,
                               struct arena *arena)
{
    char **inherited = process_environment(), own_folder[PATH_MAX] = "/bin";
    const char *path = getenv("PATH"), *root = hook->hooks->daemon->home.root;
    size_t count = 0;
    while (inherited[count])
        count++;
    struct environment out = {arena, arena_alloc(arena, (count + FACTS_MAX) * sizeof *out.items),
                              0};
    add_facts(&out, job, &hook->facts);
    spawn_sibling("", own_folder);
    out.items[out.count++] = arena_format(arena, "PATH=%s%s%s:" MORE_PATH, path ? path : "",
                                          path && *path ? ":" : "", own_folder);
    if (*root)
        out.items[out.count++] = arena_format(arena, "FOURWIRE_HOME=%s", root);
    for (size_t i = 0, own = out.count; i < count; i++) {
        bool for_this_service =
            strncmp(inherited[i], "NOTIFY_SOCKET=", 14) == 0 ||
            strncmp(inherited[i], "WATCHDOG_", 9) == 0 ||
            strncmp(inherited[i], NOTIFY_FD_VARIABLE, strlen(NOTIFY_FD_VARIABLE)) == 0;
        if (!for_this_service && !is_set(&out, own, inherited[i]))
            out.items[out.count++] = inherited[i];
    }
    return out.items;
}

static void close_output(struct hook *hook)
{
    if (hook->output < 0)
        return;
    loop_unwatch(hook->hooks->daemon->loop, hook->output);
    close(hook->output);
    hook->output = -1;
}

static bool read_output(struct hook *hook)
{
    char bytes[OUTPUT_KEPT + 65536];
    size_t size = strlen(hook->said);
    memcpy(bytes, hook->said, size);
    ssize_t got = read(hook->output, bytes + size, sizeof bytes - size);
    if (got == 0)
        close_output(hook);
    if (got <= 0)
        return false;
    size += (size_t)got;
    size_t kept = size < OUTPUT_KEPT ? size : OUTPUT_KEPT;
    for (size_t i = 0; i < kept; i++) {
        char byte = bytes[size - kept + i];
        hook->said[i] = (char)(byte && byte != '\n' ? byte : ' ');
    }
    hook->said[kept] = '\0';
    return true;
}

static void on_output(void *hook)
{
    read_output(hook);
}

static void on_time_up(void *context)
{
    struct hook *hook = context;
    kill(-hook->pid, hook->timed_out ? SIGKILL : SIGTERM);
    if (!hook->timed_out)
        loop_after(hook->hooks->daemon->loop, KILL_MS, on_time_up, hook);
    hook->timed_out = true;
}

static void set_problem(struct hook *hook, const char *what)
{
    snprintf(hook->problem, sizeof hook->problem, "%s of the job '%s' %.500s%s%s", key_of(hook),
             hook->name, what, *hook->said ? ": " : "", hook->said);
    log_warn("%s", hook->problem);
}

static void do_nothing(int number)
{
    (void)number;
}

static pid_t spawn_shell(struct hook *hook, const struct jobconfig *job, int output)
{
    struct arena arena = {0};
    /* As under cron, it starts in the user's home. */
    char *argv[] = {"/bin/sh",
                    "-c",
                    "cd 2>/dev/null; exec /bin/sh -c \"$1\" 3>&- 4>&-",
                    "sh",
                    arena_text(&arena, hook->on_failure ? job->on_failure : job->on_success),
                    NULL};
    /* A signal that this process ignores, the command would ignore too; not so one that it catches.
     */
    struct sigaction caught = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &caught, NULL);
    sigaction(SIGXFSZ, &caught, NULL);
    pid_t pid = spawn_bound(argv, make_environment(hook, job, &arena), output, output);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    arena_free(&arena);
    return pid;
}

static void start(struct hook *hook)
{
    struct loop *loop = hook->hooks->daemon->loop;
    const struct jobconfig *job = job_of(hook->hooks, hook->name, hook->on_failure);
    int ends[2];
    hook->wanted = hook->timed_out = false;
    *hook->said = '\0';
    close_output(hook);
    if (!job)
        return;
    if (!fd_pipe(ends)) {
        set_problem(hook, "could not be given a pipe");
        return;
    }
    pid_t pid = spawn_shell(hook, job, ends[1]);
    close(ends[1]);
    hook->output = ends[0];
    fcntl(hook->output, F_SETFL, O_NONBLOCK);
    loop_watch(loop, hook->output, on_output, hook);
    if (pid < 0) {
        set_problem(hook, "could not be started");
        return;
    }
    hook->pid = pid;
    loop_after(loop, (int64_t)job->command_timeout * 1000, on_time_up, hook);
}

static void free_hook(struct hook *hook)
{
    loop_cancel(hook->hooks->daemon->loop, on_time_up, hook);
    close_output(hook);
    LIST_REMOVE(hook, link);
    arena_free(&hook->arena);
    free(hook);
}

static void forget_removed(struct hooks *hooks)
{
    for (struct hook *hook = LIST_FIRST(&hooks->all), *next; hook; hook = next) {
        next = LIST_NEXT(hook, link);
        if (!hook->pid && !job_of(hooks, hook->name, hook->on_failure))
            free_hook(hook);
    }
}

static struct hook *find_or_add(struct hooks *hooks, const char *name, bool on_failure)
{
    struct hook *hook;
    LIST_FOREACH (hook, &hooks->all, link) {
        if (hook->on_failure == on_failure && strcasecmp(hook->name, name) == 0)
            return hook;
    }
    hook = memory_zeroed(sizeof *hook);
    *hook = (struct hook){.hooks = hooks, .on_failure = on_failure, .output = -1};
    text_copy(hook->name, sizeof hook->name, name);
    LIST_INSERT_HEAD(&hooks->all, hook, link);
    return hook;
}

void hooks_handle(struct hooks *hooks, struct call *call)
{
    const struct msg_hook_request *facts = call_request(call);
    if (!job_of(hooks, facts->job.name, facts->job.fault)) {
        struct error error;
        error_set(&error, FAULT_USAGE, "there is no such command since the last `fourwire reload`");
        call_fail(call, &error);
        return;
    }
    struct hook *hook = find_or_add(hooks, facts->job.name, facts->job.fault);
    arena_reset(&hook->arena);
    schema_copy(schema_hook_request(), &hook->facts, facts, &hook->arena);
    hook->wanted = true;
    if (!hook->pid)
        start(hook);
    call_reply(call, NULL);
    forget_removed(hooks);
}

void hooks_tell_problems(struct hooks *hooks, struct call *call)
{
    const char *problems[2 * LIMIT_SCHEDULES];
    struct msg_hook_problems reply = {.problems.items = problems};
    struct hook *hook;
    LIST_FOREACH (hook, &hooks->all, link) {
        if (*hook->problem && job_of(hooks, hook->name, hook->on_failure))
            problems[reply.problems.count++] = hook->problem;
    }
    call_reply(call, &reply);
}

static void note_exit(struct hook *hook, int status)
{
    char what[64];
    snprintf(what, sizeof what, WIFEXITED(status) ? "exited with code %d" : "ended by signal %d",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    *hook->problem = '\0';
    if (hook->timed_out)
        set_problem(hook, "ran for longer than its command_timeout, and was ended");
    else if (status)
        set_problem(hook, what);
    else
        log_info("ran %s of the job '%s'", key_of(hook), hook->name);
}

void hooks_reap(struct hooks *hooks)
{
    struct hook *hook;
    int status;
    LIST_FOREACH (hook, &hooks->all, link) {
        if (!hook->pid || waitpid(hook->pid, &status, WNOHANG) != hook->pid)
            continue;
        if (hook->timed_out)
            kill(-hook->pid, SIGKILL);
        hook->pid = 0;
        loop_cancel(hooks->daemon->loop, on_time_up, hook);
        if (hook->output >= 0)
            read_output(hook);
        note_exit(hook, status);
        if (hook->wanted)
            start(hook);
    }
}

void hooks_close(struct hooks *hooks)
{
    for (struct hook *hook = LIST_FIRST(&hooks->all), *next; hook; hook = next) {
        next = LIST_NEXT(hook, link);
        if (hook->pid)
            kill(-hook->pid, SIGKILL);
        free_hook(hook);
    }
}
