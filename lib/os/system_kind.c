/* Decided at run time, so that a test can have a Linux build give a Mac's advice. */
#include "lib/os/system.h"

#include <errno.h>
#include <string.h>
#include <sys/utsname.h>

bool system_is_macos(void)
{
    struct utsname names;
    return uname(&names) == 0 && strcmp(names.sysname, "Darwin") == 0;
}

bool system_withholds_file(int number)
{
    return number == EPERM && system_is_macos();
}
