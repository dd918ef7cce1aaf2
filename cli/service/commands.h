/* What `mesh up` and `mesh down` share with `service install` and `uninstall`. */
#pragma once

#include "cli/command.h"

/* Fails under sudo, unless root has a node: the user's own was probably meant. */
bool service_check_user(struct invocation *call);
/* These run only systemctl or launchctl, and the copying of files, as root. */
bool service_grant_mesh(struct invocation *call);
bool service_revoke_mesh(struct invocation *call);
