/* What a POSIX ACL leaves of a file's mode in a copy that has no ACL. No I/O. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* `acl` is in the form of the attribute system.posix_acl_access. The result gives the group and
 * others only what every user among them had; if `acl` is damaged, nothing. */
mode_t acl_narrow_mode(mode_t mode, const void *acl, size_t size);
