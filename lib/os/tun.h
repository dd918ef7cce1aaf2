/* A TUN device. A packet that is read or written follows a virtio header in the machine's byte
 * order. A system without offloads gives a header of zeros, and ignores the one that it gets. */
#pragma once

#include <sys/uio.h>

#include "lib/base/error.h"
#include "lib/base/limits.h"

#define TUN_QUEUES_MAX 8
#define TUN_HEADER_SIZE 10

/* The descriptors do not block. Each flow comes out of one queue, always the same. A queue polls as
 * failed or hung up when the device has to be made again. */
struct tun {
    int queues[TUN_QUEUES_MAX];
    size_t queue_count;
    int writer;
    unsigned index;
    char name[LIMIT_INTERFACE + 1];
    bool tcp_gso, udp_gso; /* the kernel gives and takes many segments under one header */
};

/* The device goes when it is closed. It may get fewer queues than were asked for, and another name
 * if the system cannot give that one. Fails with CAUSE_EXISTS, CAUSE_PERMISSION, or CAUSE_NOT_FOUND
 * if the system has no TUNs. */
bool tun_open(struct tun *tun, const char *name, size_t queues, struct error *error);
void tun_close(struct tun *tun);
/* 0 if this user can reach the TUN driver, else an errno. */
int tun_probe(void);
/* How to give the mesh its privilege, in whole sentences, for what tun_probe returned. */
const char *tun_advice(int probed);

/* One packet, or -1 if none waits. */
ssize_t tun_read(int queue, void *bytes, size_t size);
/* One packet, whose header is the first piece. On failure errno says why. */
bool tun_write(const struct tun *tun, const struct iovec *pieces, size_t count);
/* Asks the kernel for GSO packets of no more than this many segments. */
void tun_limit_gso_segments(const struct tun *tun, unsigned segments);
