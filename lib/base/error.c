#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *error, const char *cause)
{
    size_t used = strlen(error->text);
    snprintf(error->text + used, sizeof error->text - used, ": %s", cause);
}

void error_format(struct error *error, enum fault fault, int number, const char *format, ...)
{
    error->number = number < 0 ? errno : number;
    error->fault = fault;
    va_list args;
    va_start(args, format);
    /* Half the room, so that a long path cannot push the cause out. */
    vsnprintf(error->text, sizeof error->text / (number ? 2 : 1), format, args);
    va_end(args);
    if (number)
        append_cause(error, strerror(error->number));
}

void error_prepend(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text / 2, format, args);
    va_end(args);
    append_cause(error, cause.text);
}
