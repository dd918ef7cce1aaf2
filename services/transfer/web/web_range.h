/* The Range header (RFC 9110 14.2). No I/O. */
#pragma once

#include <stdint.h>

enum web_range_kind {
    WEB_RANGE_WHOLE, /* no header, or one that a server may ignore: malformed, or several ranges */
    WEB_RANGE_PART,
    WEB_RANGE_OUTSIDE,
};

struct web_range {
    enum web_range_kind kind;
    uint64_t offset, length;
};

struct web_range web_range_parse(const char *header, uint64_t file_size);
