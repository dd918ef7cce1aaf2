#include "lib/os/linux/netlink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define DUMP_BYTES 32768 /* the most that the kernel puts in one datagram of a dump */

bool netlink_open(struct netlink *netlink)
{
    *netlink = (struct netlink){.socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC)};
    if (netlink->socket)
        netlink->bytes = memory_zeroed(DUMP_BYTES);
    return netlink->socket != NULL;
}

void netlink_close(struct netlink *netlink)
{
    if (netlink->socket)
        mnl_socket_close(netlink->socket);
    free(netlink->bytes);
}

struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               const void *header, size_t size)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(netlink->bytes);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
    return request;
}

bool netlink_finish(struct netlink *netlink, netlink_visit *visit, void *context)
{
    const struct nlmsghdr *message = netlink->bytes;
    if (mnl_socket_sendto(netlink->socket, message, message->nlmsg_len) < 0)
        return false;
    for (;;) {
        int size = (int)mnl_socket_recvfrom(netlink->socket, netlink->bytes, DUMP_BYTES);
        if (size < 0)
            return false;
        for (message = netlink->bytes; mnl_nlmsg_ok(message, size);
             message = mnl_nlmsg_next(message, &size)) {
            if (message->nlmsg_flags & NLM_F_DUMP_INTR)
                netlink->disturbed = true;
            if (message->nlmsg_type == NLMSG_DONE)
                return true;
            if (message->nlmsg_type == NLMSG_ERROR) {
                errno = -((const struct nlmsgerr *)mnl_nlmsg_get_payload(message))->error;
                return errno == 0;
            }
            if (visit)
                visit(context, message);
        }
    }
}

int netlink_watch(uint32_t groups)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

static int keep_attribute(const struct nlattr *attribute, void *context)
{
    struct netlink_attributes *attributes = context;
    if (mnl_attr_get_type(attribute) < COUNT_OF(attributes->of))
        attributes->of[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

struct netlink_attributes netlink_parse(const struct nlmsghdr *message, size_t header_size)
{
    struct netlink_attributes attributes = {0};
    mnl_attr_parse(message, (unsigned)header_size, keep_attribute, &attributes);
    return attributes;
}

struct netlink_attributes netlink_parse_nested(const struct nlattr *nest)
{
    struct netlink_attributes attributes = {0};
    if (nest)
        mnl_attr_parse_nested(nest, keep_attribute, &attributes);
    return attributes;
}

const char *netlink_text(const struct nlattr *attribute)
{
    return attribute && mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0
               ? mnl_attr_get_str(attribute)
               : "";
}

uint32_t netlink_number(const struct nlattr *attribute)
{
    return attribute && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0
               ? mnl_attr_get_u32(attribute)
               : 0;
}

bool netlink_address(const struct nlattr *attribute, int family, struct address *out)
{
    struct address address = {.family = family};
    if ((family != AF_INET && family != AF_INET6) || !attribute ||
        mnl_attr_get_payload_len(attribute) != address_size(&address))
        return false;
    memcpy(address.bytes, mnl_attr_get_payload(attribute), address_size(&address));
    *out = address;
    return true;
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address)
{
    mnl_attr_put(message, type, address_size(address), address->bytes);
}
