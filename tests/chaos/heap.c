/* Preloaded into a node to tell how much heap each service has in use, which its resident size
 * hides. A service maps $HEAP_FOLDER/PROGRAM, two 64-bit numbers. When the first is set, the
 * service's next look at the clock stores the bytes in the second and clears the first. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static struct gauge {
    _Atomic uint64_t asked, bytes;
} * gauge;
static size_t (*sanitizer_bytes)(void);

__attribute__((constructor)) static void map_gauge(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("HEAP_FOLDER"), program_invocation_short_name);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    sanitizer_bytes = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
    gauge = mmap(NULL, sizeof *gauge, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (gauge == MAP_FAILED)
        abort();
    close(fd);
}

static size_t heap_in_use(void)
{
    if (sanitizer_bytes)
        return sanitizer_bytes();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static __typeof__(&clock_gettime) _Atomic real;
    if (!real)
        real = dlsym(RTLD_NEXT, "clock_gettime");
    if (gauge && gauge->asked) {
        gauge->bytes = heap_in_use();
        gauge->asked = 0;
    }
    return real(clock, now);
}
