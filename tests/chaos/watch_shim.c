/* Refuses to watch a folder whose name begins with "beyond", as if the user had no watches left. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/inotify.h>

int inotify_add_watch(int fd, const char *path, uint32_t mask)
{
    int (*real)(int, const char *, uint32_t) = dlsym(RTLD_NEXT, "inotify_add_watch");
    if (!strstr(path, "/beyond"))
        return real(fd, path, mask);
    errno = ENOSPC;
    return -1;
}
