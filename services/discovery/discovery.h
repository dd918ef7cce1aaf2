/* Discovery's state. Only the loop's thread touches it. */
#pragma once

#include <sys/queue.h>

#include "lib/daemon.h"
#include "lib/errands.h"
#include "lib/identity.h"
#include "lib/meshkey.h"

#define DISCOVERY_ERRANDS_MAX 256 /* requests to peers at once; more wait their turn */

struct discovery {
    struct daemon *daemon;
    struct identity identity;
    struct meshkey_text mesh_key;
    struct errands *errands;
    struct errands *writer; /* one at a time, so that the last write is the newest */
    bool stopping;

    int watch;
    struct msg_view view;
    struct arena links_arena;
    struct buffer published; /* the view as last published, without its serial */
    struct msg_peer card;    /* this node as others see it; in `links_arena` */

    TAILQ_HEAD(, contact) contacts;
    struct announcer *announcer;
    bool unsaved; /* something was learned that is not on disk */
};
