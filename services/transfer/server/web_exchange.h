/* What a PUT and a GET share: the talk with the gateway that lib/handoff.h describes. */
#pragma once

#include "services/transfer/common/context.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/share.h"

#define WEB_BLOCK_SIZE ((size_t)256 * 1024)

struct web_request {
    const struct context *ctx;
    const struct config *config;
    const struct msg_handoff *handoff;
    int connection, fd;      /* from the handoff (`fd` may be -1); both stay the caller's */
    const atomic_bool *stop; /* set when the job is cancelled; look at least every 100 ms */
    _Atomic uint64_t *moved; /* add each file byte, for `fourwire jobs` */
};

struct web_exchange {
    const struct web_request *request;
    struct share_query query;
    struct share area; /* root is -1 until it is open */
    struct folder folder;
    uint8_t *block; /* WEB_BLOCK_SIZE bytes */
    struct error *error;
};

bool web_exchange_answer(const struct web_exchange *self, const struct msg_web_answer *answer);
/* Answers with the error, and returns false. With status 0, the error's number chooses one. */
bool web_exchange_fail(const struct web_exchange *self, unsigned status);
/* False if the job was cancelled. */
bool web_exchange_goes_on(const struct web_exchange *self);
/* Waits until `fd` is ready for the poll `events`. */
bool web_exchange_wait(const struct web_exchange *self, int fd, short events);
