/* Owners and access control lists. On failure errno says why. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

enum permissions_account {
    PERMISSIONS_NOBODY, /* the entry names none: it is for the owner, the mask or the like */
    PERMISSIONS_USER,
    PERMISSIONS_GROUP,
};

/* What the first three mean is each system's own. */
struct permissions_entry {
    uint32_t tag, rights, flags;
    uint32_t account; /* of enum permissions_account */
    uint32_t id;
};

/* A letter for this system's kind of ACL. Entries of one kind mean nothing in another. */
char permissions_acl_kind(void);
/* Appends each struct permissions_entry of an open file or folder. A volume without ACLs has none.
 */
bool permissions_read_acl(int fd, struct buffer *entries);
/* Replaces all of its entries. This may change the mode. */
bool permissions_write_acl(int fd, struct blob entries);
/* Whether this process may give a file to another user, and still set its mode and time. */
bool permissions_may_give_files(void);
