/* POSIX has no sandbox, and Darwin's is deprecated and undocumented. Services run unconfined. */
#include "lib/os/sandbox.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"

bool sandbox_is_wanted(void)
{
    const char *choice = getenv(SANDBOX_VARIABLE);
    if (choice && strcmp(choice, "on") == 0)
        log_warn(SANDBOX_VARIABLE "=on has no effect: this system cannot confine a service");
    return false;
}

bool sandbox_capabilities(unsigned rights)
{
    (void)rights;
    return false;
}

bool sandbox_files(unsigned rights, const char *run_folder)
{
    (void)rights;
    (void)run_folder;
    return false;
}
