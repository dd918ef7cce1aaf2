/* A TUN device. Each packet read or written follows a virtio header in the machine's byte order. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

#define TUN_QUEUES_MAX 8

/* The descriptors do not block. Each flow comes out of one queue, always the same. */
struct tun {
    int queues[TUN_QUEUES_MAX];
    size_t queue_count;
    int writer;
    unsigned index;
    bool tcp_gso, udp_gso; /* the kernel gives and takes many segments under one header */
};

/* The device must not exist yet. It is down, and goes when it is closed. */
bool tun_open(struct tun *tun, const char *name, size_t queues, struct error *error);
void tun_close(struct tun *tun);
/* Asks the kernel for GSO packets of no more than this many segments. */
void tun_limit_gso_segments(const struct tun *tun, unsigned segments);
