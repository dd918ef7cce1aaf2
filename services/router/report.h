/* Turns a choice into the route that callers and people see, with its reason. No I/O. */
#pragma once

#include "services/router/choice.h"

struct report_facts {
    const struct msg_view *view;
    const struct msg_peer *peer;
    const struct probe_cache *cache;
    const struct choice *choice;
    bool encrypt_always;
};

/* The result points into the facts and `arena`. */
struct msg_route report_route(const struct report_facts *facts, struct arena *arena);
