#include "lib/daemon/daemon.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/daemon/log_queue.h"
#include "lib/daemon/notify.h"
#include "lib/os/process.h"

struct runtime {
    struct daemon daemon;
    const struct service *service;
    void *state;
    struct call_server *calls;
    struct notify notify;
    int lock, signals;
    int64_t started;
    const struct needs *needs; /* NULL if it is not to be confined */
    sandbox_filter *filter;
    const char *confined[3];
    size_t confined_count;
    bool failed;
};

static bool reload(struct runtime *self, struct error *error)
{
    struct config *config = config_load(&self->daemon.home, error);
    if (!config) {
        /* The old config stays, but the service must still drop removed peers. */
        struct error second;
        if (self->service->reload && !self->service->reload(self->state, &second))
            log_error("cannot reload: %s", second.text);
        return false;
    }
    struct config *old = self->daemon.config;
    if (config->log_level != old->log_level)
        log_set_level(config->log_level);
    self->daemon.config = config;
    bool ok = !self->service->reload || self->service->reload(self->state, error);
    config_release(old);
    return ok;
}

static void lose_file_broker(struct runtime *self)
{
    log_error("its fourwire-clerk was killed, so it can no longer read the node's files");
    self->failed = true;
    loop_stop(self->daemon.loop);
}

static void on_signal(void *context)
{
    struct runtime *self = context;
    struct error error;
    int number = process_signals_next(self->signals);
    if (number == SIGHUP && reload(self, &error))
        log_info("reloaded the config");
    else if (number == SIGHUP)
        log_error("cannot reload: %s", error.text);
    else if (number == SIGCHLD && file_broker_has_died())
        lose_file_broker(self);
    else if (number == SIGCHLD && self->service->child)
        self->service->child(self->state);
    else if (number == SIGINT || number == SIGTERM)
        loop_stop(self->daemon.loop);
}

/* Sent from the loop, so that heartbeats stop if the loop is stuck. */
static void send_heartbeat(void *context)
{
    struct runtime *self = context;
    notify_send(&self->notify, NOTIFY_ALIVE);
    loop_after(self->daemon.loop, self->notify.beat_ms, send_heartbeat, self);
}

static void serve(struct runtime *self)
{
    log_info("ready, version %s", FOURWIRE_VERSION);
    notify_send(&self->notify, NOTIFY_READY);
    if (self->notify.beat_ms)
        send_heartbeat(self);
    loop_run(self->daemon.loop);
    notify_send(&self->notify, NOTIFY_STOPPING);
    log_info("stopping");
}

static void on_ping(void *context, struct call *call)
{
    struct runtime *self = context;
    call_reply(call, &(struct msg_pong){self->service->name,
                                        (uint64_t)getpid(),
                                        FOURWIRE_VERSION,
                                        (double)(clock_ms() - self->started) / 1000,
                                        {self->confined, self->confined_count}});
}

static void on_reload(void *context, struct call *call)
{
    struct error error;
    if (reload(context, &error))
        call_reply(call, NULL);
    else
        call_fail(call, &error);
}

static void on_log_level(void *context, struct call *call)
{
    (void)context;
    const struct msg_log_level *request = call_request(call);
    enum log_level level = log_get_level();
    if (*request->level && !log_level_parse(request->level, &level)) {
        struct error error;
        error_set(&error, FAULT_USAGE, "'%s' is not a log level; use error, warn, info or debug",
                  request->level);
        call_fail(call, &error);
        return;
    }
    log_set_level(level);
    call_reply(call, &(struct msg_log_level){log_level_name(level)});
}

static bool try_handlers(const struct handler *handler, void *state, const struct method *method,
                         struct call *call)
{
    while (handler->method && handler->method != method)
        handler++;
    if (handler->method)
        handler->handle(state, call);
    return handler->method != NULL;
}

static void dispatch(void *context, const struct method *method, struct call *call)
{
    static const struct handler common[] = {{&method_any_ping, on_ping},
                                            {&method_any_reload, on_reload},
                                            {&method_any_log_level, on_log_level},
                                            {0}};
    struct runtime *self = context;
    if (try_handlers(self->service->handlers, self->state, method, call) ||
        try_handlers(common, self, method, call))
        return;
    struct error error;
    error_set(&error, FAULT_USAGE, "%s does not handle '%s'", self->service->name, method->name);
    call_fail(call, &error);
}

static void note_confinement(struct runtime *self, const char *what, bool done)
{
    if (done)
        self->confined[self->confined_count++] = what;
    else
        log_info("this system cannot confine a service's %s", what);
}

/* Loads what the libraries would otherwise look for after the sandbox has hidden it. */
static void load_libraries(void)
{
    tzset();
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
}

static bool start_file_broker(struct runtime *self, struct error *error)
{
    return !self->needs || (self->needs->rights & SANDBOX_FILES) ||
           file_broker_start(&self->daemon.home, &self->needs->files, self->filter, error);
}

/* This restricts only later threads, so it comes before the log's and before ZeroMQ's first socket.
 */
static void sandbox(struct runtime *self)
{
    unsigned rights = self->needs->rights;
    if ((rights & SANDBOX_FILES) && self->daemon.config->owners)
        rights |= SANDBOX_OWNERS;
    if (!(rights & SANDBOX_FILES)) {
        load_libraries();
        note_confinement(self, "files", sandbox_files(rights, self->daemon.home.run));
    }
    note_confinement(self, "capabilities", sandbox_capabilities(rights));
}

static bool set_up(struct runtime *self, struct error *error)
{
    struct daemon *daemon = &self->daemon;
    const char *name = self->service->name;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    self->signals = process_signals_open();
    if (self->signals < 0)
        return error_system(error, "cannot watch for signals");
    daemon->config = config_load(&daemon->home, error);
    if (!daemon->config || !home_prepare(&daemon->home, error) || !start_file_broker(self, error))
        return false;
    log_set_level(daemon->config->log_level);
    daemon->ipc = ipc_open(&daemon->home, error);
    self->lock = daemon->ipc ? ipc_claim(daemon->ipc, name, error) : -1;
    if (self->lock < 0)
        return false;
    if (self->needs)
        sandbox(self);
    daemon->loop = log_queue_start(error) ? loop_new(error) : NULL;
    daemon->events = daemon->loop ? events_open(daemon->ipc, daemon->loop, name, error) : NULL;
    if (!daemon->events)
        return false;
    loop_watch(daemon->loop, self->signals, on_signal, self);
    self->calls =
        call_server_open(daemon->ipc, daemon->loop, daemon->events, name, dispatch, self, error);
    self->state = self->calls ? self->service->start(daemon, error) : NULL;
    if (self->state && self->needs)
        note_confinement(self, "calls", self->filter(self->needs->rights));
    return self->state != NULL;
}

static void tear_down(struct runtime *self)
{
    struct daemon *daemon = &self->daemon;
    if (self->state)
        self->service->stop(self->state);
    if (daemon->loop)
        loop_free(daemon->loop);
    if (self->calls)
        call_server_close(self->calls);
    if (daemon->events)
        events_close(daemon->events);
    if (daemon->ipc)
        ipc_close(daemon->ipc);
    file_broker_stop();
    if (self->lock >= 0)
        close(self->lock);
    if (daemon->config)
        config_release(daemon->config);
    if (self->signals >= 0)
        close(self->signals);
    notify_close(&self->notify);
}

static void queue_line(void *unused, const char *line)
{
    (void)unused;
    log_queue_add(line);
}

int daemon_run(const struct home *home, const struct service *service, sandbox_filter *filter)
{
    struct runtime self = {.daemon.home = *home,
                           .filter = filter,
                           .service = service,
                           .lock = -1,
                           .started = clock_ms()};
    struct error error = {0};
    log_open(service->name);
    log_divert(queue_line, NULL);
    self.notify = notify_open();
    self.needs = filter ? service->needs : NULL;
    bool started = set_up(&self, &error);
    if (started) {
        serve(&self);
    } else {
        log_error("%s", error.text);
        notify_status(&self.notify, &error);
    }
    tear_down(&self);
    log_queue_flush();
    return !started ? (int)error.fault : self.failed ? FAULT_FAILED : 0;
}
