/* The least that a verified copy can do: one connection, sendfile, XXH3-128 at both ends, pwrite.
 * It has no names, no resumption and no protection, and is only a yardstick.
 *
 *   bare receive ADDRESS PORT FILE
 *   bare send ADDRESS PORT FILE
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/text.h"
#include "lib/os/socket.h"
#include "proto/digest.h"

/* Precedes each chunk. A size of 0 ends the file. */
struct head {
    uint64_t size;
    struct digest digest;
};

static uint8_t chunk[LIMIT_CHUNK];

static void receive_all(int peer, void *out, size_t size)
{
    if (recv(peer, out, size, MSG_WAITALL) != (ssize_t)size)
        errx(1, "the connection was closed");
}

static void receive_file(int peer, const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file < 0)
        err(1, "%s", path);
    struct head head;
    for (off_t offset = 0; receive_all(peer, &head, sizeof head), head.size;) {
        if (head.size > sizeof chunk)
            errx(1, "a chunk is too large");
        receive_all(peer, chunk, head.size);
        if (!digest_equal(digest_of(chunk, head.size), head.digest))
            errx(1, "a chunk is corrupt");
        if (pwrite(file, chunk, head.size, offset) != (ssize_t)head.size)
            err(1, "%s", path);
        offset += (off_t)head.size;
    }
    if (fsync(file) < 0 || close(file) < 0 || send(peer, "", 1, 0) != 1)
        err(1, "%s", path);
}

static void send_file(int peer, const char *path)
{
    int file = open(path, O_RDONLY);
    if (file < 0)
        err(1, "%s", path);
    ssize_t got = 1;
    for (uint64_t offset = 0; got;) {
        got = file_read_at(file, chunk, sizeof chunk, offset);
        if (got < 0)
            err(1, "%s", path);
        struct head head = {(uint64_t)got, digest_of(chunk, (size_t)got)};
        if (send(peer, &head, sizeof head, got ? MSG_MORE : 0) != sizeof head)
            err(1, "cannot send");
        for (uint64_t end = offset + head.size; offset < end;) {
            ssize_t sent = socket_send_file(peer, file, offset, end - offset);
            if (sent <= 0)
                err(1, "cannot send");
            offset += (uint64_t)sent;
        }
    }
    receive_all(peer, chunk, 1);
    close(file);
}

int main(int argc, char **argv)
{
    struct sockaddr_in at = {.sin_family = AF_INET};
    uint64_t port;
    if (argc != 5 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0) ||
        inet_pton(AF_INET, argv[2], &at.sin_addr) != 1 || !text_number(argv[3], 1, 65535, &port))
        errx(2, "usage: bare send|receive ADDRESS PORT FILE");
    at.sin_port = htons((uint16_t)port);
    bool sending = strcmp(argv[1], "send") == 0;
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    socket_start_unpaced(peer);
    if (peer < 0 || (sending ? connect(peer, (struct sockaddr *)&at, sizeof at) < 0
                             : bind(peer, (struct sockaddr *)&at, sizeof at) < 0 ||
                                   listen(peer, 1) < 0 || (peer = accept(peer, NULL, NULL)) < 0))
        err(1, "%s port %s", argv[2], argv[3]);
    socket_tune_stream(peer);
    (sending ? send_file : receive_file)(peer, argv[4]);
    return 0;
}
