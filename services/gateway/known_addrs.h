/* The addresses at which peers are expected: those that they advertise, and the latest from which
 * a paired key or a ticket came. An address grants nothing; it only decides whose connection is
 * closed at a limit. No I/O. Start from {0}. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"

#define KNOWN_ADDRS_REMEMBERED 256

struct known_addrs {
    uint64_t serial;            /* of the view that `advertised` is from */
    struct address *advertised; /* sorted */
    size_t count;
    struct address seen[KNOWN_ADDRS_REMEMBERED]; /* a ring */
    size_t next;
};

bool known_addrs_include(struct known_addrs *known, const struct msg_view *view,
                         const struct address *address);
void known_addrs_remember(struct known_addrs *known, const struct address *address);
void known_addrs_free(struct known_addrs *known);
