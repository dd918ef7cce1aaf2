#include "services/mesh/names.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "proto/dns.h"

struct names {
    struct loop *loop;
    int fd;
    names_find_fn *find;
    void *context;
};

static void on_query(void *context)
{
    const struct names *names = context;
    uint8_t message[DNS_MESSAGE_MAX];
    struct sockaddr_storage from;
    socklen_t from_size = sizeof from;
    struct dns_question question;
    struct address address;
    ssize_t size =
        recvfrom(names->fd, message, sizeof message, 0, (struct sockaddr *)&from, &from_size);
    if (size <= 0 || !dns_read_query(message, (size_t)size, &question))
        return;
    bool known = *question.node && names->find(names->context, question.node, &address);
    sendto(names->fd, message, dns_write_answer(message, &question, known ? address.bytes : NULL),
           0, (struct sockaddr *)&from, from_size);
}

struct names *names_open(struct loop *loop, names_find_fn *find, void *context, struct error *error)
{
    struct sockaddr_storage place;
    socklen_t size =
        address_to_socket(&(struct address){AF_INET, {127, 0, 0, 1}}, DNS_PORT, 0, &place);
    int fd = socket_open(AF_INET, SOCK_DGRAM);
    if (fd < 0 || bind(fd, (struct sockaddr *)&place, size) < 0) {
        error_system(error, "cannot answer for ." DNS_DOMAIN " names on UDP 127.0.0.1:%d",
                     DNS_PORT);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct names *names = memory_zeroed(sizeof *names);
    *names = (struct names){loop, fd, find, context};
    loop_watch(loop, fd, on_query, names);
    return names;
}

void names_close(struct names *names)
{
    if (!names)
        return;
    loop_unwatch(names->loop, names->fd);
    close(names->fd);
    free(names);
}
