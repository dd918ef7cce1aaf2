/* Preloaded, it has uname say Darwin, and fails what macOS's privacy settings would fail:
 *   DENY_FOLDER=PATH   opening that folder, with EPERM
 *   DENY_NETWORK=1     connecting over IP, with EHOSTUNREACH */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names)
{
    int result = (int)syscall(SYS_uname, names);
    strcpy(names->sysname, "Darwin");
    return result;
}

int connect(int fd, const struct sockaddr *address, socklen_t size)
{
    if (!getenv("DENY_NETWORK") || address->sa_family == AF_UNIX)
        return (int)syscall(SYS_connect, fd, address, size);
    errno = EHOSTUNREACH;
    return -1;
}

static bool is_denied(const char *path)
{
    const char *denied = getenv("DENY_FOLDER");
    if (!denied || strcmp(path, denied) != 0)
        return false;
    errno = EPERM;
    return true;
}

int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return is_denied(path) ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

DIR *opendir(const char *path)
{
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return is_denied(path) ? NULL : real(path);
}
