#include "services/transfer/server/web_exchange.h"

#include <errno.h>
#include <poll.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/ipc/handoff.h"

#define STOP_CHECK_MS 100
/* The gateway gives an idle caller up well before this. */
#define GATEWAY_SILENT_MS 180000

bool web_exchange_answer(const struct web_exchange *self, const struct msg_web_answer *answer)
{
    return handoff_send(self->request->connection, schema_web_answer(), answer, -1, self->error);
}

static unsigned status_for(const struct error *error)
{
    static const unsigned statuses[CAUSES] = {
        [CAUSE_BAD_NAME] = 400,  [CAUSE_PERMISSION] = 403, [CAUSE_READ_ONLY] = 403,
        [CAUSE_UNTRUSTED] = 403, [CAUSE_NOT_FOUND] = 404,  [CAUSE_NO_SHARE] = 404,
        [CAUSE_EXISTS] = 409,    [CAUSE_LOCKED] = 409,     [CAUSE_IN_USE] = 409,
        [CAUSE_CHANGED] = 409,   [CAUSE_WRONG_TYPE] = 409, [CAUSE_NAME_COLLISION] = 409,
        [CAUSE_NO_VOLUME] = 503, [CAUSE_CANCELLED] = 503,  [CAUSE_TIMED_OUT] = 503,
        [CAUSE_NO_SPACE] = 507};
    if (error->number == EFBIG ||
        error->number == EINVAL) /* too large, or a bad name, for the volume */
        return error->number == EFBIG ? 413 : 400;
    return statuses[error->cause] ? statuses[error->cause] : 500;
}

bool web_exchange_fail(const struct web_exchange *self, unsigned status)
{
    struct msg_web_answer answer = {.status = status ? status : status_for(self->error),
                                    .error = self->error->text};
    struct error unheard;
    handoff_send(self->request->connection, schema_web_answer(), &answer, -1, &unheard);
    return false;
}

bool web_exchange_goes_on(const struct web_exchange *self)
{
    if (!*self->request->stop)
        return true;
    error_format(self->error, FAULT_FAILED, ECANCELED, "stopped at the serving node");
    return false;
}

bool web_exchange_wait(const struct web_exchange *self, int fd, short events)
{
    for (int64_t deadline = clock_ms() + GATEWAY_SILENT_MS; clock_ms() < deadline;) {
        if (!web_exchange_goes_on(self))
            return false;
        if (poll(&(struct pollfd){fd, events, 0}, 1, STOP_CHECK_MS) > 0)
            return true;
    }
    error_format(self->error, FAULT_FAILED, ETIMEDOUT, "the body stopped moving");
    return false;
}
