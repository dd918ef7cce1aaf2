/* The addresses at which peers are expected: those that they advertise, and the latest from which
 * a paired key or a ticket came. An address grants nothing; it only decides who gives way in a
 * crowd. No I/O. Start from {0}. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"

#define REGULARS_REMEMBERED 256

struct regulars {
    uint64_t serial;            /* of the view that `advertised` is from */
    struct address *advertised; /* sorted */
    size_t count;
    struct address seen[REGULARS_REMEMBERED]; /* a ring */
    size_t next;
};

bool regulars_include(struct regulars *regulars, const struct msg_view *view,
                      const struct address *address);
void regulars_remember(struct regulars *regulars, const struct address *address);
void regulars_free(struct regulars *regulars);
