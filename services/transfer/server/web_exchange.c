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

static unsigned status_for(int number)
{
    static const struct {
        int number;
        unsigned status;
    } statuses[] = {
        {EINVAL, 400}, {EILSEQ, 400}, {ENAMETOOLONG, 400}, {EACCES, 403},    {EPERM, 403},
        {EROFS, 403},  {ENOENT, 404}, {EEXIST, 409},       {EBUSY, 409},     {ENOTDIR, 409},
        {0, 409},      {EFBIG, 413},  {ENODEV, 503},       {ECANCELED, 503}, {ENOSPC, 507},
        {EDQUOT, 507}};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        if (statuses[i].number == number)
            return statuses[i].status;
    }
    return 500;
}

bool web_exchange_fail(const struct web_exchange *self, unsigned status)
{
    struct msg_web_answer answer = {.status = status ? status : status_for(self->error->number),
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
