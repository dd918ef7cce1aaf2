/* usage: flood send|count ADDRESS PORT MILLISECONDS
 *
 * Sends 64-byte IPv6 packets as fast as it can, or prints how many arrive in a second, counting
 * from the first. Each is a datagram of its own to the kernel; only the system calls are batched,
 * so that this program takes as little as it can from the tunnel under test. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "lib/base/address.h"
#include "lib/base/clock.h"

#define PAYLOAD_SIZE (64 - 40 - 8)
#define BATCH 64
#define UNREAD_MAX (4 << 20)

static struct mmsghdr messages[BATCH];

static int send_for(int fd, int64_t ns)
{
    for (int64_t end = clock_ns() + ns; clock_ns() < end;)
        sendmmsg(fd, messages, BATCH, 0);
    return 0;
}

static int count_for(int fd, int64_t ns)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){UNREAD_MAX}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5}, sizeof(struct timeval));
    puts("ready");
    fflush(stdout);
    int got = recvmmsg(fd, messages, BATCH, MSG_WAITFORONE, NULL);
    int64_t count = 0;
    for (int64_t end = clock_ns() + ns; got > 0 && clock_ns() < end; count += got > 0 ? got : 0)
        got = recvmmsg(fd, messages, BATCH, MSG_WAITFORONE, NULL);
    printf("%.0f\n", (double)count * 1e9 / (double)ns);
    return 0;
}

int main(int argc, char **argv)
{
    struct address address;
    if (argc != 5 || !address_parse(argv[2], &address)) {
        fputs("usage: flood send|count ADDRESS PORT MILLISECONDS\n", stderr);
        return 2;
    }
    static uint8_t payload[PAYLOAD_SIZE];
    static struct iovec piece = {payload, sizeof payload};
    for (size_t i = 0; i < BATCH; i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &piece, .msg_iovlen = 1};
    struct sockaddr_storage place;
    socklen_t size = address_to_socket(&address, (uint16_t)strtol(argv[3], NULL, 10), 0, &place);
    bool sends = strcmp(argv[1], "send") == 0;
    int fd = socket(address.family, SOCK_DGRAM, 0);
    if (fd < 0 || (sends ? connect(fd, (struct sockaddr *)&place, size)
                         : bind(fd, (struct sockaddr *)&place, size))) {
        perror("flood");
        return 1;
    }
    return (sends ? send_for : count_for)(fd, strtoll(argv[4], NULL, 10) * 1000000);
}
