/* Only Linux can filter a process's system calls. */
#include "lib/os/sandbox.h"

bool sandbox_calls(unsigned rights)
{
    (void)rights;
    return false;
}
