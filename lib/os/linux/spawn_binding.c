#include "lib/os/spawn_binding.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

bool spawn_binding_prepare(int *lifeline)
{
    *lifeline = -1;
    return true;
}

bool spawn_binding_enter(void)
{
    return spawn_binding_resume() && setsid() >= 0;
}

/* SIGKILL, because a service that hangs or is stopped would not act on another. The exec cancels
 * the request for a program with file capabilities, so it is made twice. */
bool spawn_binding_resume(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}
