#include "ui/api.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"
#include "ui/command_line.h"
#include "ui/folders.h"
#include "ui/metrics.h"

#define CALL_MS 30000 /* the store of jobs may be on a disk that sleeps */

static const struct method *const callable[] = {&method_transfer_history, &method_transfer_report,
                                                &method_transfer_schedules,
                                                &method_transfer_edit_schedule};

static bool answer_json(struct api_request *request, json_t *json)
{
    char *line = jsonform_line(json);
    buffer_add(&request->text, line, strlen(line));
    free(line);
    return true;
}

static struct ipc_caller caller_for(struct api_request *request, int timeout_ms)
{
    return (struct ipc_caller){request->api->ipc, &request->arena, &request->error,
                               .timeout_ms = timeout_ms};
}

bool api_state(struct api_request *request)
{
    const struct api *api = request->api;
    struct snapshot snapshot = snapshot_take(api->home, api->ipc, &request->arena);
    return answer_json(request, snapshot_json(&snapshot, api->name));
}

bool api_route(struct api_request *request)
{
    struct ipc_caller caller = caller_for(request, 0);
    struct msg_route_query query = {.peer = request->peer, .fresh = true, .all = true};
    struct msg_route route;
    return ipc_router_route(&caller, &query, &route) &&
           answer_json(request, jsonform_encode(schema_route(), &route, true));
}

bool api_metrics(struct api_request *request)
{
    struct snapshot snapshot =
        snapshot_take(request->api->home, request->api->ipc, &request->arena);
    metrics_format(&snapshot, &request->text);
    return true;
}

bool api_places(struct api_request *request)
{
    return answer_json(request, folders_places(request->api->home));
}

static const char *text_field(struct api_request *request, const char *name)
{
    const char *text = json_string_value(json_object_get(request->body, name));
    return text_unescape(&request->arena, text ? text : "");
}

bool api_list_folder(struct api_request *request)
{
    return folders_list(text_field(request, "path"), &request->text, &request->error);
}

bool api_make_folder(struct api_request *request)
{
    return folders_make(text_field(request, "path"), &request->error) &&
           answer_json(request, json_object());
}

static bool has_setting(const struct msg_schedules *view, const char *job,
                        const struct msg_job_setting *setting)
{
    for (size_t i = 0; i < view->schedules.count; i++) {
        const struct msg_schedule *schedule = &view->schedules.items[i];
        for (size_t j = 0; strcmp(schedule->name, job) == 0 && j < schedule->settings.count; j++) {
            const struct msg_job_setting *known = &schedule->settings.items[j];
            if (strcmp(known->key, setting->key) == 0 && strcmp(known->value, setting->value) == 0)
                return true;
        }
    }
    return false;
}

static bool names_shell_command(const char *key)
{
    return strncasecmp(key, "on", 2) == 0 && strncasecmp(key, "one", 3) != 0;
}

/* An edit may keep a job's on_success and on_failure, but only the config's own text sets them. */
static bool check_edit(struct api_request *request, const struct msg_schedule_edit *edit)
{
    struct ipc_caller caller = caller_for(request, CALL_MS);
    struct msg_schedules view;
    if (!ipc_transfer_schedules(&caller, NULL, &view))
        return false;
    for (size_t i = 0; i < edit->settings.count; i++) {
        const struct msg_job_setting *setting = &edit->settings.items[i];
        const char *key = setting->key;
        bool plain = !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
        if ((!plain || names_shell_command(key)) && !has_setting(&view, edit->name, setting))
            return error_set(&request->error, FAULT_USAGE,
                             "the page cannot set '%s'; write it in %s", key,
                             request->api->home->config);
    }
    return true;
}

bool api_call(struct api_request *request)
{
    const char *name = text_field(request, "method");
    const struct method *method = NULL;
    for (size_t i = 0; i < COUNT_OF(callable); i++)
        method = strcmp(callable[i]->name, name) == 0 ? callable[i] : method;
    if (!method)
        return error_set(&request->error, FAULT_USAGE, "the page may not call `%.50s`", name);
    struct ipc_caller caller = caller_for(request, CALL_MS);
    void *asked = arena_alloc(&request->arena, method->request()->size);
    void *reply = arena_alloc(&request->arena, method->reply()->size);
    return jsonform_decode(method->request(), json_object_get(request->body, "request"), asked,
                           &request->arena, &request->error) &&
           (method != &method_transfer_edit_schedule || check_edit(request, asked)) &&
           ipc_call(&caller, method, asked, reply) &&
           answer_json(request, jsonform_encode(method->reply(), reply, true));
}

bool api_run(struct api_request *request)
{
    const char *input = text_field(request, "input");
    json_int_t size = json_integer_value(json_object_get(request->body, "size"));
    if (strlen(input) > API_INPUT_MAX || size < 0)
        return error_set(&request->error, FAULT_USAGE, "the text is over the limit of %d KiB",
                         API_INPUT_MAX >> 10);
    struct buffer words = {0};
    if (command_line_build(request->body, &words, &request->error))
        request->command = commands_start(
            &request->api->commands, (struct blob){words.data, words.size},
            (struct blob){(const uint8_t *)input, strlen(input)}, (uint64_t)size, &request->error);
    buffer_free(&words);
    return request->command != NULL;
}
