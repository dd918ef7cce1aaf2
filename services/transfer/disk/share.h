/* The inbox and the shares: which one a peer's path means, and whether that peer may use it. */
#pragma once

#include "lib/config/config.h"

struct share {
    int root;         /* the inbox or share, open; the caller closes it */
    const char *path; /* where it is on this machine */
    const char *rest; /* the rest of the peer's path, checked; "" for the top */
};

struct share_query {
    const struct home *home;
    const struct config *config;
    const char *peer;
    struct arena *arena;
};

/* On failure error->number is ENOENT for no such share (or one that this peer may not see), EACCES
 * for a read-only one, EINVAL for a bad path, and ENODEV if the folder or its volume is missing,
 * or the way to it is through a link that a peer could have made. */

/* Where `send ... PEER:path` writes: a share if the path begins with its name, else the inbox. */
bool share_for_writing(const struct share_query *query, const char *path, struct share *out,
                       struct error *error);
/* The inbox, whatever the path begins with. */
bool share_in_inbox(const struct share_query *query, const char *path, struct share *out,
                    struct error *error);
/* The path must begin with a share's name. */
bool share_for_reading(const struct share_query *query, const char *path, struct share *out,
                       struct error *error);
/* Fails in the words that a hidden share gets, so that the two cannot be told apart. */
bool share_no_such_share(const char *path, struct error *error);

/* Notes which volume the inbox and each share is on now, so that its absence is noticed. */
void share_survey(const struct home *home, const struct config *config);
