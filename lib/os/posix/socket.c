#include "lib/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Darwin starts a Unix socket with 8 KiB, which is half of the largest message. */
#define UNIX_BUFFER (256 * 1024)
#define FILE_PIECE (128 * 1024)
#define TEMPORARY_FOLDER_MAX 52 /* Darwin's are 49 bytes long */

static int prepare(int fd, int family)
{
    if (fd < 0)
        return -1;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    if (family == AF_UNIX) {
        socket_set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_BUFFER);
        socket_set_option(fd, SOL_SOCKET, SO_RCVBUF, UNIX_BUFFER);
    }
    return fd;
}

int socket_open(int family, int type)
{
    return prepare(socket(family, type, 0), family);
}

bool socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && prepare(ends[0], AF_UNIX) >= 0 &&
           prepare(ends[1], AF_UNIX) >= 0;
}

int socket_accept(int listener, struct sockaddr_storage *from)
{
    struct sockaddr_storage peer = {0};
    int fd = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    if (from)
        *from = peer;
    return prepare(fd, peer.ss_family);
}

ssize_t socket_send(int fd, const void *bytes, size_t size, bool more)
{
    (void)more;
    return send(fd, bytes, size, MSG_NOSIGNAL);
}

ssize_t socket_send_file(int fd, int file, uint64_t offset, size_t size)
{
    char bytes[FILE_PIECE];
    ssize_t got = pread(file, bytes, size < sizeof bytes ? size : sizeof bytes, (off_t)offset);
    return got > 0 ? socket_send(fd, bytes, (size_t)got, false) : got;
}

bool socket_listeners_filter(void)
{
    return false;
}

/* A link-local IPv6 address means something only on the interface that the packet came through. */
bool socket_proves_arrival(unsigned index, const struct address *address)
{
    return address_is_loopback(address) ||
           (address->family == AF_INET6 && address_is_link_local(address)) ||
           socket_checks_arrival(index, address->family);
}

/* Nobody else may be able to redirect a link in it. */
static bool make_private_folder(char *out, size_t size)
{
    const char *base = getenv("TMPDIR");
    struct stat status;
    if (!base || *base != '/' || strlen(base) > TEMPORARY_FOLDER_MAX || stat(base, &status) < 0 ||
        status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        base = "/tmp";
    snprintf(out, size, "%s/fw-%u", base, (unsigned)geteuid());
    if ((mkdir(out, 0700) < 0 && errno != EEXIST) || lstat(out, &status) < 0)
        return false;
    errno = EACCES;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 077);
}

/* FNV-1a. */
static uint64_t hash_of(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

/* A long path gets a link in the temporary folder. It is made each time, as that is cleaned. */
bool socket_short_path(char out[SOCKET_PATH_SIZE], int folder, const char *path, const char *name)
{
    if (*path == '/' && snprintf(out, SOCKET_PATH_SIZE, "%s/%s", path, name) < SOCKET_PATH_SIZE)
        return true;
    char links[TEMPORARY_FOLDER_MAX + 16], link[sizeof links + 20];
    char *real = make_private_folder(links, sizeof links) ? realpath(path, NULL) : NULL;
    if (!real)
        return false;
    snprintf(link, sizeof link, "%s/%016" PRIx64, links, hash_of(real));
    bool linked = symlink(real, link) == 0 || errno == EEXIST;
    free(real);
    struct stat wanted, found;
    if (!linked || fstat(folder, &wanted) < 0 || stat(link, &found) < 0)
        return false;
    bool same = wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
    errno = same ? ENAMETOOLONG : ESTALE;
    return same && snprintf(out, SOCKET_PATH_SIZE, "%s/%s", link, name) < SOCKET_PATH_SIZE;
}
