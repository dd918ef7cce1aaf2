#include "proto/features.h"

#include <string.h>

#include "lib/base/memory.h"

static const char *names[] = {
#define FEATURE(id, name) name,
#include "proto/features.def"
#undef FEATURE
};

static unsigned feature_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return 1U << i;
    }
    return 0;
}

static bool refuse(const char *feature, const char *node, struct error *error)
{
    return error_fail(error, CAUSE_PEER_TOO_OLD,
                      "this job needs the feature '%s', which %s lacks; upgrade Fourwire on %s",
                      feature, node, node);
}

void features_offer(unsigned needs, struct msg_terms *out, struct arena *arena)
{
    const char **needed = arena_alloc(arena, sizeof names);
    out->features = (struct strings){names, COUNT_OF(names)};
    out->needs = (struct strings){needed, 0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (needs & 1U << i)
            needed[out->needs.count++] = names[i];
    }
}

unsigned features_of(const struct msg_terms *theirs)
{
    unsigned features = 0;
    for (size_t i = 0; i < theirs->features.count; i++)
        features |= feature_named(theirs->features.items[i]);
    return features;
}

bool features_check_theirs(const struct msg_terms *theirs, unsigned needs, const char *peer,
                           struct error *error)
{
    unsigned missing = needs & ~features_of(theirs);
    return !missing || refuse(names[__builtin_ctz(missing)], peer, error);
}

bool features_check_ours(const struct msg_terms *theirs, const char *node, struct error *error)
{
    for (size_t i = 0; i < theirs->needs.count; i++) {
        if (!feature_named(theirs->needs.items[i]))
            return refuse(theirs->needs.items[i], node, error);
    }
    return true;
}
