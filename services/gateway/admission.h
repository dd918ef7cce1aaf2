/* Who may connect, and who may do without TLS. No I/O. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"
#include "proto/wire.h"

/* A connection as the kernel saw it. */
struct conn_info {
    unsigned index; /* of its listener's interface */
    bool unproven;  /* the kernel would also have taken it from another interface */
    struct address local, remote;
    uint16_t port; /* ours */
};

enum admission_level {
    ADMISSION_UNKNOWN_LINK, /* refused */
    ADMISSION_NOT_PRIVATE,  /* refused */
    ADMISSION_TLS,
    ADMISSION_PLAIN_IF_ADVERTISED, /* plain, but files only as admission_moves_plain says */
    ADMISSION_PLAIN,
};

struct admission {
    enum admission_level level;
    const char *class; /* static */
    const char *why;   /* static: why the level is no higher */
    bool is_public;    /* it gets nothing without a paired key or an open invitation */
    enum wire link;
    char interface[LIMIT_INTERFACE + 1];
};

struct admission_policy {
    bool encrypt_always;
    bool view_is_live; /* the discovery that made the view is still running */
    bool is_public;    /* `[node] public` */
};

struct admission admission_judge(const struct msg_view *view, struct admission_policy policy,
                                 const struct conn_info *info);
/* Whether a connection that begins with this byte is TLS. */
bool admission_is_tls(uint8_t first);
/* Whether the peer with this key, or with NULL any peer, may move files here without TLS. */
bool admission_moves_plain(const struct msg_view *view, const struct admission *admission,
                           const struct conn_info *info, const char *tls_sha256);
