#include "lib/os/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysctl.h>

#include "lib/base/memory.h"

const char *system_release(struct arena *arena)
{
    char version[32] = "";
    size_t size = sizeof version - 1;
    sysctlbyname("kern.osproductversion", version, &size, NULL, 0);
    return arena_format(arena, "macOS %s", version);
}

bool system_runs(const char *program)
{
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_ALL};
    size_t size = 0;
    if (sysctl(name, COUNT_OF(name), NULL, &size, NULL, 0) < 0)
        return false;
    size *= 2; /* more may start meanwhile */
    struct kinfo_proc *all = memory_zeroed(size);
    bool found = false, listed = sysctl(name, COUNT_OF(name), all, &size, NULL, 0) == 0;
    for (size_t i = 0; listed && i < size / sizeof *all; i++)
        found = found || strncmp(all[i].kp_proc.p_comm, program, MAXCOMLEN) == 0;
    free(all);
    return found;
}

bool system_isolate_network(void)
{
    return false;
}
