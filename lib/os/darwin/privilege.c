#include "lib/os/privilege.h"

#include <unistd.h>

/* Darwin has no capabilities, so a setuid program would be all of root with its caller's config. */
bool privilege_check_program(struct error *error)
{
    if (geteuid() == getuid())
        return true;
    error_set(error, FAULT_USAGE,
              "this program is setuid, so whoever may run it could redirect this host's traffic. "
              "Remove that with `sudo chmod u-s FILE`, and run `fourwire mesh up`");
    return error_because(error, CAUSE_PERMISSION);
}
