/* What a peer's job must keep out of, beneath the inbox or share that it uses: the node's own files
 * and the shares with stricter rules. Each is known by device and inode, so it is recognised
 * through a bind mount or a hard link; and by its folder and name, so it is still protected when it
 * is missing or has been replaced. Start from {0}. Once built, it is safe from any thread. */
#pragma once

#include "lib/base/error.h"
#include "lib/config/home.h"
#include "services/transfer/disk/lookup.h"

struct access {
    struct access_rule *rules;
};

/* Forbids what the look-up found, and the links that lead to it. `reason` must outlive `access`. */
void access_forbid(struct access *access, const struct lookup *lookup, const char *reason,
                   struct arena *arena);
void access_forbid_home(struct access *access, const struct home *home, struct arena *arena);

/* In these, `access` may be NULL, which allows all. */

/* Why the entry `name` of `folder` is forbidden, or NULL. `status` is the entry's, or NULL if it
 * has not been looked at. It makes a system call only for a name that is in a rule. */
const char *access_refusal(const struct access *access, int folder, const char *name,
                           const struct stat *status);
static inline bool access_allows(const struct access *access, int folder, const char *name,
                                 const struct stat *status)
{
    return !access_refusal(access, folder, name, status);
}
/* True if a volume that merges names could take this one for something forbidden. */
bool access_needs_exact_name(const struct access *access, dev_t device, const char *name);
/* Why the folder with this status must stay where it is: it is, or holds, something forbidden. NULL
 * if it need not. It makes a system call for each folder above each rule. */
const char *access_holds(const struct access *access, const struct stat *status);
