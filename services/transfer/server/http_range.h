/* The Range header (RFC 9110 14.2). No I/O. */
#pragma once

#include <stdint.h>

enum http_range_kind {
    HTTP_RANGE_WHOLE, /* no header, or one that a server may ignore: malformed, or several ranges */
    HTTP_RANGE_PART,
    HTTP_RANGE_OUTSIDE,
};

struct http_range {
    enum http_range_kind kind;
    uint64_t offset, length;
};

struct http_range http_range_parse(const char *header, uint64_t file_size);
