/* libnss_fourwire.so.2, by which glibc's resolver asks the mesh for NAME.fourwire. Other names are
 * UNAVAIL, so that `fourwire [NOTFOUND=return]` in nsswitch.conf passes them on, and keeps ours
 * from any DNS server. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <nss.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "proto/dns.h"
#include "proto/overlay.h"

#define ANSWER_WAIT_MS 2000

/* glibc finds these by their names. */
#define EXPORT __attribute__((visibility("default"))) enum nss_status
EXPORT by_family(const char *name, int family, struct hostent *out, char *room, size_t size,
                 int *failure, int *host_failure) __asm__("_nss_fourwire_gethostbyname2_r");
EXPORT by_name(const char *name, struct hostent *out, char *room, size_t size, int *failure,
               int *host_failure) __asm__("_nss_fourwire_gethostbyname_r");

struct storage {
    char *addresses[2], *aliases[1];
    uint8_t address[16];
    char name[];
};

static bool is_readable(int fd)
{
    int ready;
    do
        ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ANSWER_WAIT_MS);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* While the mesh is off any user can take its port, so only a mesh address is believed. */
static bool ask(const char *name, uint8_t address[16])
{
    const struct sockaddr_in mesh = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct subnet space = OVERLAY_SPACE;
    uint8_t query[DNS_MESSAGE_MAX], answer[DNS_MESSAGE_MAX];
    size_t query_size = dns_write_query(query, 0, name);
    ssize_t size = -1;
    int fd = query_size ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    if (fd < 0)
        return false;
    if (connect(fd, (const struct sockaddr *)&mesh, sizeof mesh) == 0 &&
        send(fd, query, query_size, 0) > 0 && is_readable(fd))
        size = recv(fd, answer, sizeof answer, 0);
    close(fd);
    return size > 0 && dns_read_answer(query, query_size, answer, (size_t)size, address) &&
           memcmp(address, space.address.bytes, space.prefix / 8) == 0;
}

enum nss_status by_family(const char *name, int family, struct hostent *out, char *room,
                          size_t size, int *failure, int *host_failure)
{
    size_t padding = -(uintptr_t)room % alignof(struct storage), name_size = strlen(name) + 1;
    *failure = ENOENT;
    *host_failure = HOST_NOT_FOUND;
    if (!dns_in_domain(name))
        return NSS_STATUS_UNAVAIL;
    if (size < padding + sizeof(struct storage) + name_size) {
        *failure = ERANGE;
        *host_failure = NETDB_INTERNAL;
        return NSS_STATUS_TRYAGAIN;
    }
    struct storage *storage = (void *)(room + padding);
    *storage = (struct storage){.addresses = {(char *)storage->address}};
    if (family != AF_INET6 || !ask(name, storage->address)) {
        *failure = ENOENT;
        return NSS_STATUS_NOTFOUND;
    }
    memcpy(storage->name, name, name_size);
    *out = (struct hostent){storage->name, storage->aliases, AF_INET6, sizeof storage->address,
                            storage->addresses};
    *failure = *host_failure = 0;
    return NSS_STATUS_SUCCESS;
}

enum nss_status by_name(const char *name, struct hostent *out, char *room, size_t size,
                        int *failure, int *host_failure)
{
    return by_family(name, AF_INET, out, room, size, failure, host_failure);
}
