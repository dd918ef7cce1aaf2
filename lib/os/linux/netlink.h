/* Requests to the kernel's routing netlink, one at a time. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "lib/base/address.h"

struct netlink {
    struct mnl_socket *socket;
    void *bytes;
    bool disturbed; /* something changed during a dump, which may then have skipped an entry */
};

/* A message's attributes, by type. Links have the most types. */
struct netlink_attributes {
    const struct nlattr *of[IFLA_MAX + 1];
};

typedef void netlink_visit(void *context, const struct nlmsghdr *message);

/* On failure these return false, and errno says why. */
bool netlink_open(struct netlink *netlink);
void netlink_close(struct netlink *netlink);
/* Starts a request whose payload begins with a copy of `header`. */
struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               const void *header, size_t size);
/* Sends it, and visits each answer until the dump's end or the acknowledgement. */
bool netlink_finish(struct netlink *netlink, netlink_visit *visit, void *context);
/* A non-blocking descriptor that gets the events of those RTMGRP_ groups, or -1. */
int netlink_watch(uint32_t groups);

struct netlink_attributes netlink_parse(const struct nlmsghdr *message, size_t header_size);
struct netlink_attributes netlink_parse_nested(const struct nlattr *nest);
/* An attribute that is NULL or of another size gives "", 0 or false. */
const char *netlink_text(const struct nlattr *attribute);
uint32_t netlink_number(const struct nlattr *attribute);
bool netlink_address(const struct nlattr *attribute, int family, struct address *out);
void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address);
