/* Why a job changes an entry at its destination. The numbers cross the wire. No I/O. */
#pragma once

#include <stdint.h>

enum change {
    CHANGE_NONE,
    CHANGE_NEW,
    CHANGE_SIZE,
    CHANGE_CONTENTS,
    CHANGE_KIND,
    CHANGE_TARGET,
    CHANGE_HARDLINK,
    CHANGE_TIME,
    CHANGE_MODE,
    CHANGE_ATTRIBUTES,
    CHANGE_NOT_COMPARED,
    CHANGE_MOVED,
    CHANGE_GONE,
    CHANGE_IN_THE_WAY,
    CHANGES,
};

/* A note's `action` and `reason`. A later release's number is some update. */
const char *change_action(uint64_t change);
const char *change_reason(uint64_t change);
/* The constant that equals a peer's `action`; "" if there is none. */
const char *change_known_action(const char *action);
