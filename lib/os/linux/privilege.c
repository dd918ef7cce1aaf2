#include "lib/os/privilege.h"

#include <limits.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PROGRAM "/proc/self/exe"

bool privilege_check_program(struct error *error)
{
    struct stat file;
    struct vfs_ns_cap_data granted = {0};
    char path[PATH_MAX] = "";
    if (stat(PROGRAM, &file) != 0 || readlink(PROGRAM, path, sizeof path - 1) < 0)
        return getuid() == 0 || error_system(error, "cannot check who may run %s", PROGRAM);
    getxattr(PROGRAM, "security.capability", &granted, sizeof granted);
    bool capable = granted.data[0].permitted || granted.data[1].permitted;
    if (!(file.st_mode & S_IXOTH) || !(capable || (file.st_mode & S_ISUID && file.st_uid == 0)))
        return true;
    error_set(error, FAULT_USAGE,
              "%.400s %s and everyone may run it, so any user could redirect this host's traffic. "
              "Remove that with `sudo %s`, and run `fourwire mesh up`. Or limit the file to your "
              "group, with `chmod o-x`",
              path, capable ? "has a file capability" : "is setuid root",
              capable ? "setcap -r FILE" : "chmod u-s FILE");
    return error_because(error, CAUSE_PERMISSION);
}
