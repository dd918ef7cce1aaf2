#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *error_cause_name(unsigned long long cause)
{
    static const char *const names[] = {
        "other",          "usage",          "unreachable", "untrusted",   "not_running",
        "cancelled",      "timed_out",      "not_found",   "permission",  "exists",
        "differs",        "no_space",       "read_only",   "io",          "bad_name",
        "name_collision", "wrong_type",     "in_use",      "locked",      "changed",
        "corrupt",        "limit",          "no_share",    "no_volume",   "peer_too_old",
        "protocol",       "command_failed", "closed",      "would_block", "not_downloaded",
        "refused"};
    _Static_assert(sizeof names / sizeof *names == CAUSES, "each cause has a name");
    return names[cause < CAUSES ? cause : CAUSE_OTHER];
}

static enum cause cause_of(enum fault fault, int number)
{
    static const struct {
        int number;
        enum cause cause;
    } by_number[] = {{ENOENT, CAUSE_NOT_FOUND},    {EACCES, CAUSE_PERMISSION},
                     {EPERM, CAUSE_PERMISSION},    {EEXIST, CAUSE_EXISTS},
                     {ENOSPC, CAUSE_NO_SPACE},     {EDQUOT, CAUSE_NO_SPACE},
                     {EROFS, CAUSE_READ_ONLY},     {EIO, CAUSE_IO},
                     {EILSEQ, CAUSE_BAD_NAME},     {ENAMETOOLONG, CAUSE_BAD_NAME},
                     {ENOTDIR, CAUSE_WRONG_TYPE},  {EISDIR, CAUSE_WRONG_TYPE},
                     {EBUSY, CAUSE_IN_USE},        {ETXTBSY, CAUSE_IN_USE},
                     {EFBIG, CAUSE_LIMIT},         {E2BIG, CAUSE_LIMIT},
                     {EMFILE, CAUSE_LIMIT},        {ETIMEDOUT, CAUSE_TIMED_OUT},
                     {ECANCELED, CAUSE_CANCELLED}, {EPROTO, CAUSE_PROTOCOL},
                     {EAGAIN, CAUSE_WOULD_BLOCK}};
    for (size_t i = 0; number && i < sizeof by_number / sizeof *by_number; i++) {
        if (by_number[i].number == number)
            return by_number[i].cause;
    }
    static const enum cause by_fault[] = {[FAULT_USAGE] = CAUSE_USAGE,
                                          [FAULT_UNREACHABLE] = CAUSE_UNREACHABLE,
                                          [FAULT_UNTRUSTED] = CAUSE_UNTRUSTED,
                                          [FAULT_DOWN] = CAUSE_NOT_RUNNING};
    return fault <= FAULT_DOWN ? by_fault[fault] : CAUSE_OTHER;
}

static void append_text(struct error *error, const char *text)
{
    size_t used = strlen(error->text);
    snprintf(error->text + used, sizeof error->text - used, ": %s", text);
}

void error_format(struct error *error, enum fault fault, int number, const char *format, ...)
{
    error->number = number < 0 ? errno : number;
    error->fault = fault;
    error->cause = cause_of(fault, error->number);
    va_list args;
    va_start(args, format);
    /* Half the room, so that a long path cannot push the cause out. */
    vsnprintf(error->text, sizeof error->text / (number ? 2 : 1), format, args);
    va_end(args);
    if (number)
        append_text(error, strerror(error->number));
}

void error_prepend(struct error *error, const char *format, ...)
{
    struct error inner = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text / 2, format, args);
    va_end(args);
    append_text(error, inner.text);
}
