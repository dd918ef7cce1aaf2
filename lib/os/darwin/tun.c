/* A utun has one queue and no offloads, and puts a packet's family, big-endian, before it. */
#include "lib/os/tun.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if_utun.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/darwin/helper_client.h"
#include "lib/os/darwin/utun_abi.h"

#define FAMILY_SIZE 4
#define PIECES_MAX 8

bool tun_open(struct tun *tun, const char *name, size_t queues, struct error *error)
{
    (void)queues;
    struct mesh_helper_request request = {.action = MESH_HELPER_OPEN_TUN,
                                          .unit = mesh_helper_unit(name)};
    *tun = (struct tun){.writer = -1};
    if (!helper_client_ask(&request, &tun->writer, "make a utun", error))
        return error->number == EBUSY
                   ? error_fail(error, CAUSE_EXISTS, "an interface called %s exists already", name)
                   : false;
    if (fcntl(tun->writer, F_SETFL, O_NONBLOCK) != 0 ||
        getsockopt(tun->writer, UTUN_PROTOCOL, UTUN_OPT_IFNAME, tun->name,
                   &(socklen_t){sizeof tun->name}) != 0) {
        error_system(error, "cannot use the utun");
        tun_close(tun);
        return false;
    }
    tun->index = if_nametoindex(tun->name);
    tun->queues[tun->queue_count++] = tun->writer;
    helper_client_set_tun(tun->writer);
    return true;
}

void tun_close(struct tun *tun)
{
    if (tun->writer >= 0) {
        helper_client_set_tun(-1);
        close(tun->writer);
        helper_client_ask(&(struct mesh_helper_request){.action = MESH_HELPER_CLOSE_TUN}, NULL,
                          "remove the utun", &(struct error){0});
    }
    *tun = (struct tun){.writer = -1};
}

int tun_probe(void)
{
    return access(MESH_HELPER_SOCKET, W_OK) == 0 ? 0 : errno;
}

const char *tun_advice(int probed)
{
    return probed == EACCES
               ? "The mesh's helper serves another user. Give it to this one with `fourwire mesh "
                 "up`."
               : "The mesh needs its helper, which runs as root. `fourwire mesh up` installs it.";
}

/* Darwin sends to a point-to-point interface's own IPv4 address through that interface. */
static bool is_to_itself(const uint8_t *packet, size_t size)
{
    return size >= 20 && packet[0] >> 4 == 4 && memcmp(packet + 12, packet + 16, 4) == 0;
}

/* The family lands on the end of the header, which is then wiped. */
ssize_t tun_read(int queue, void *bytes, size_t size)
{
    const size_t skipped = TUN_HEADER_SIZE - FAMILY_SIZE;
    uint8_t *frame = (uint8_t *)bytes + skipped;
    ssize_t got = read(queue, frame, size - skipped);
    if (got <= FAMILY_SIZE)
        return -1;
    if (is_to_itself(frame + FAMILY_SIZE, (size_t)got - FAMILY_SIZE)) {
        write(queue, frame, (size_t)got);
        return -1;
    }
    memset(bytes, 0, TUN_HEADER_SIZE);
    return got + (ssize_t)skipped;
}

bool tun_write(const struct tun *tun, const struct iovec *pieces, size_t count)
{
    struct iovec framed[PIECES_MAX];
    if (count < 2 || count > PIECES_MAX) {
        errno = EINVAL;
        return false;
    }
    bool ipv4 = *(const uint8_t *)pieces[1].iov_base >> 4 == 4;
    uint8_t family[FAMILY_SIZE] = {[FAMILY_SIZE - 1] = ipv4 ? AF_INET : AF_INET6};
    memcpy(framed, pieces, count * sizeof *pieces);
    framed[0] = (struct iovec){family, sizeof family};
    return writev(tun->writer, framed, (int)count) >= 0;
}

/* Without GSO, every packet is one segment. */
void tun_limit_gso_segments(const struct tun *tun, unsigned segments)
{
    (void)tun;
    (void)segments;
}
