#include "proto/job.h"

#include <string.h>

static const char *const actions[] = {"send",    "get",    "ls",      "bench",  "put",
                                      "offload", "verify", "examine", "record", ""};
static const char *const states[] = {"connecting", "running",   "waiting", "paused",
                                     "done",       "cancelled", "failed"};
static const char *const kinds[] = {"error", "warning", "route",  "plan",
                                    "entry", "restart", "change", ""};
static const char *const types[] = {"file", "folder", "link", "other"};
static const char *const bottlenecks[] = {"source disk",      "cpu",   "network",
                                          "destination disk", "limit", ""};

static unsigned find(const char *const *names, unsigned last, const char *name)
{
    unsigned value = 0;
    while (value < last && strcmp(names[value], name) != 0)
        value++;
    return value;
}

#define CONVERSIONS(parse, type, names, last) \
    const char *parse##_name(enum type value) \
    {                                         \
        return (names)[value];                \
    }                                         \
    enum type parse(const char *name)         \
    {                                         \
        return find(names, last, name);       \
    }

CONVERSIONS(job_action, action, actions, ACTION_UNKNOWN)
CONVERSIONS(job_state, job_state, states, JOB_FAILED)
CONVERSIONS(job_note_kind, note_kind, kinds, NOTE_UNKNOWN)
CONVERSIONS(job_note_type, note_type, types, NOTE_OTHER)
CONVERSIONS(job_bottleneck, bottleneck, bottlenecks, BOTTLENECK_UNKNOWN)
