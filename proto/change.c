#include "proto/change.h"

#include <string.h>

static const struct {
    const char *action, *reason;
} words[CHANGES] = {
    [CHANGE_NONE] = {"update", "it differs"},
    [CHANGE_NEW] = {"copy", "new"},
    [CHANGE_SIZE] = {"update", "its size differs"},
    [CHANGE_CONTENTS] = {"update", "its contents differ"},
    [CHANGE_KIND] = {"update", "another kind of entry has its name"},
    [CHANGE_TARGET] = {"update", "its target differs"},
    [CHANGE_HARDLINK] = {"update", "it is a hard link at the source"},
    [CHANGE_TIME] = {"update", "its time differs"},
    [CHANGE_MODE] = {"update", "its mode differs"},
    [CHANGE_ATTRIBUTES] = {"update", "its attributes or owner differ"},
    [CHANGE_NOT_COMPARED] = {"update", "this node did not send the one that is there"},
    [CHANGE_MOVED] = {"move", "the same contents"},
    [CHANGE_GONE] = {"remove", "not in the source"},
    [CHANGE_IN_THE_WAY] = {"remove", "something else takes its place"},
};

const char *change_action(uint64_t change)
{
    return words[change < CHANGES ? change : CHANGE_NONE].action;
}

const char *change_reason(uint64_t change)
{
    return words[change < CHANGES ? change : CHANGE_NONE].reason;
}

const char *change_known_action(const char *action)
{
    for (int change = 0; change < CHANGES; change++) {
        if (strcmp(action, words[change].action) == 0)
            return words[change].action;
    }
    return "";
}
