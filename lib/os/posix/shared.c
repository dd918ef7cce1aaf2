#include "lib/os/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/random.h"

#define PREFIX "/fourwire-"
#define NAME_LENGTH 30 /* Darwin allows 31 */

/* Darwin rounds a size up to this. */
static off_t in_whole_pages(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (off_t)((size + page - 1) / page * page);
}

int shared_create(size_t size)
{
    char name[NAME_LENGTH + 1] = PREFIX;
    random_hex(name + strlen(PREFIX), sizeof name - strlen(PREFIX));
    int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || (shm_unlink(name) == 0 && ftruncate(fd, in_whole_pages(size)) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* There are no seals, but Darwin lets such memory be sized only once. */
bool shared_is_fixed(int fd, size_t size)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_size == in_whole_pages(size) &&
           ftruncate(fd, status.st_size) < 0 && errno == EINVAL;
}
