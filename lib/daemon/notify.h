/* Tells whoever started this process that it is ready, alive or failing, with the messages of
 * sd_notify(3). The listener is systemd, or Fourwire's supervisor, or nobody. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define NOTIFY_READY "READY=1"
#define NOTIFY_ALIVE "WATCHDOG=1"
#define NOTIFY_STOPPING "STOPPING=1"
#define NOTIFY_STATUS "STATUS="
#define NOTIFY_CAUSE "\nX_FOURWIRE_CAUSE=" /* follows a status */

/* The supervisor passes a non-blocking message socket, as a run folder may be too deep to name one.
 */
#define NOTIFY_FD 3
#define NOTIFY_FD_VARIABLE "FOURWIRE_NOTIFY_FD"
#define NOTIFY_WATCHDOG_VARIABLE "WATCHDOG_USEC"
#define NOTIFY_BEATS 3 /* in each watchdog period; they are most of what an idle node does */

struct notify {
    int fd;          /* -1 if nobody listens */
    bool datagrams;  /* it is systemd's, not a message socket */
    int64_t beat_ms; /* how often NOTIFY_ALIVE is due; 0 for never */
};

/* Takes its variables out of the environment, so call it before the first thread starts. */
struct notify notify_open(void);
void notify_close(struct notify *notify);
/* Never blocks, and a failure is the listener's to notice. */
void notify_send(const struct notify *notify, const char *message);
void notify_status(const struct notify *notify, const struct error *error);

enum notify_kind {
    NOTIFY_KIND_NONE, /* no message is waiting */
    NOTIFY_KIND_CLOSED,
    NOTIFY_KIND_READY,
    NOTIFY_KIND_OTHER,
};
/* For the listener: takes one message without waiting. A status fills `status`. */
enum notify_kind notify_receive(int fd, struct error *status);
