#include "services/transfer/server/http_range.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define UNIT "bytes="
#define DIGITS "0123456789"

/* strtoull saturates, which is right: a number too big to hold is past the end of any file. */
struct http_range http_range_parse(const char *header, uint64_t file_size)
{
    const struct http_range whole = {HTTP_RANGE_WHOLE, 0, file_size};
    if (strncasecmp(header, UNIT, strlen(UNIT)) != 0)
        return whole;
    const char *from = header + strlen(UNIT), *dash = from + strspn(from, DIGITS);
    if (*dash != '-')
        return whole;
    const char *to = dash + 1, *end = to + strspn(to, DIGITS);
    if (end[strspn(end, " \t")] || (from == dash && to == end))
        return whole;
    uint64_t first, last = to == end ? UINT64_MAX : strtoull(to, NULL, 10);
    if (from == dash) {
        /* The tail of an empty file is all of it, which a 206 cannot express. */
        if (last && !file_size)
            return whole;
        first = last < file_size ? file_size - last : 0;
        last = UINT64_MAX;
    } else {
        first = strtoull(from, NULL, 10);
    }
    if (last < first)
        return whole;
    if (first >= file_size)
        return (struct http_range){.kind = HTTP_RANGE_OUTSIDE};
    return (struct http_range){HTTP_RANGE_PART, first,
                               (last < file_size ? last + 1 : file_size) - first};
}
