#include "ui/snapshot.h"

#include "lib/base/clock.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

#define ASK_MS 1000

static void ask(const struct ipc_caller *caller, const struct method *method, void *reply)
{
    if (!ipc_call(caller, method, NULL, reply))
        schema_clear(method->reply(), reply);
}

struct snapshot snapshot_take(const struct home *home, struct ipc *ipc, struct arena *arena)
{
    struct error error;
    struct ipc_caller caller = {ipc, arena, &error, .timeout_ms = ASK_MS};
    struct snapshot snapshot = {.stack = stack_survey(home, ipc, NULL, arena)};
    ask(&caller, &method_discovery_state, &snapshot.view);
    ask(&caller, &method_router_state, &snapshot.routes);
    ask(&caller, &method_mesh_state, &snapshot.mesh);
    ask(&caller, &method_mesh_routes, &snapshot.mesh_routes);
    ask(&caller, &method_transfer_schedules, &snapshot.schedules);
    ask(&caller, &method_transfer_state, &snapshot.jobs);
    snapshot.counted_ms = clock_ms();
    return snapshot;
}

/* Without the routes, which may be thousands. */
static json_t *mesh_json(const struct snapshot *snapshot)
{
    if (!snapshot->mesh.port)
        return json_null();
    struct msg_mesh_routes few = {.policies = snapshot->mesh_routes.policies};
    json_t *json = jsonform_encode(schema_mesh_status(), &snapshot->mesh, true);
    json_t *routes = jsonform_encode(schema_mesh_routes(), &few, true);
    json_object_set(json, "policies", json_object_get(routes, "policies"));
    json_decref(routes);
    return json;
}

json_t *snapshot_json(const struct snapshot *snapshot, const char *name)
{
    json_t *json = json_pack("{sosssI}", "name", jsonform_string(name), "version", FOURWIRE_VERSION,
                             "ms", (json_int_t)snapshot->counted_ms);
    json_object_set_new(json, "stack", jsonform_encode(schema_stack(), &snapshot->stack, true));
    json_object_set_new(json, "view", jsonform_encode(schema_view(), &snapshot->view, true));
    json_object_set_new(json, "transfer", jsonform_encode(schema_jobs(), &snapshot->jobs, true));
    json_object_set_new(json, "schedules",
                        jsonform_encode(schema_schedules(), &snapshot->schedules, true));
    json_object_set_new(json, "mesh", mesh_json(snapshot));
    return json;
}
