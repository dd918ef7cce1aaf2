/* Preloaded into bindfs, it makes the image beneath a loop device as slow as a drive with one head.
 * DRIVE_MODEL names a file of four numbers, which drive.py sets and reads while this runs. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000
/* What lies this near is under the head or in the drive's own cache. */
#define NEAR (256 << 10)
/* The drive's cache also hides this much of the time between two requests. */
#define SLACK_NS 3000000

static volatile struct {
    int64_t bytes_a_second, seek_ns; /* a rate of 0 takes no time */
    int64_t seeks, busy_ns;
} * model;

__attribute__((constructor)) static void map_model(void)
{
    const char *path = getenv("DRIVE_MODEL");
    if (!path)
        abort();
    int fd = open(path, O_RDWR);
    model = mmap(NULL, sizeof *model, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (model == MAP_FAILED)
        abort();
    close(fd);
}

static void take_time(off_t offset, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t head, free_at;
    struct timespec time;
    int64_t rate = model->bytes_a_second;
    if (!rate)
        return;
    pthread_mutex_lock(&lock);
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t earliest = (int64_t)time.tv_sec * SECOND + time.tv_nsec - SLACK_NS;
    int seeks = llabs(offset - head) > NEAR;
    int64_t ns = (int64_t)size * SECOND / rate + seeks * model->seek_ns;
    model->seeks += seeks;
    model->busy_ns += ns;
    head = offset + (int64_t)size;
    free_at = (free_at > earliest ? free_at : earliest) + ns;
    time = (struct timespec){free_at / SECOND, free_at % SECOND};
    pthread_mutex_unlock(&lock);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

/* The parameters have glibc's names. */
ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    take_time(offset, nbytes);
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    take_time(offset, n);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
