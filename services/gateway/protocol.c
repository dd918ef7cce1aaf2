#include "services/gateway/protocol.h"

#include <string.h>
#include <strings.h>

#define ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN ALPHANUMERIC "!#$%&'*+-.^_`|~"
#define AUTHORITY ALPHANUMERIC "-._~%!$&'()*+,;=:[]"

struct census {
    unsigned hosts, lengths, codings;
    bool malformed;
};

static enum MHD_Result count(void *context, enum MHD_ValueKind kind, const char *name,
                             const char *value)
{
    (void)kind;
    struct census *census = context;
    census->hosts += strcasecmp(name, MHD_HTTP_HEADER_HOST) == 0;
    census->lengths += strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0;
    census->codings += strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    census->malformed |= !*name || name[strspn(name, TOKEN)] || (value && strchr(value, '\r'));
    return MHD_YES;
}

const char *protocol_flaw(struct request *request)
{
    struct census census = {0};
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, count, &census);
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    /* RFC 9112 2.2 and 5.1. */
    if (census.malformed)
        return "a header is malformed";
    /* RFC 9112 3.2, except that a request with none is served, as scripts may rely on that. */
    if (census.hosts > 1 || host[strspn(host, AUTHORITY)])
        return "the Host header is repeated or malformed";
    /* RFC 9112 6.1 and 6.3. The library would go by the first, and so might store part of a file.
     */
    if (census.lengths > 1 || census.codings > (request->is_http_1_0 ? 0 : 1))
        return "the headers leave the body's length in doubt";
    return NULL;
}

const char *protocol_path(const char *target)
{
    const char *rest = strncasecmp(target, "http://", 7) == 0    ? target + 7
                       : strncasecmp(target, "https://", 8) == 0 ? target + 8
                                                                 : NULL;
    return rest ? rest + strcspn(rest, "/") : target;
}

struct condition {
    const char *header, *etag;
    bool weak; /* a weak tag may match (RFC 9110 8.8.3.2) */
    bool present, matched;
};

/* Our own tags hold no comma or blank, so splitting at those loses no match. */
static enum MHD_Result compare(void *context, enum MHD_ValueKind kind, const char *name,
                               const char *tag)
{
    (void)kind;
    struct condition *condition = context;
    if (!tag || strcasecmp(name, condition->header) != 0)
        return MHD_YES;
    condition->present = true;
    for (size_t length; condition->etag && *(tag += strspn(tag, ", \t")); tag += length) {
        if (condition->weak && strncmp(tag, "W/", 2) == 0)
            tag += 2;
        length = strcspn(tag, ", \t");
        condition->matched |=
            (length == 1 && *tag == '*') ||
            (length == strlen(condition->etag) && strncmp(tag, condition->etag, length) == 0);
    }
    return MHD_YES;
}

/* RFC 9110 13.2.2. No date is given out, so the conditions on dates do not apply. */
unsigned protocol_precondition(struct request *request, const char *etag)
{
    struct condition match = {.header = MHD_HTTP_HEADER_IF_MATCH, .etag = etag};
    struct condition none = {.header = MHD_HTTP_HEADER_IF_NONE_MATCH, .etag = etag, .weak = true};
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, compare, &match);
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, compare, &none);
    if (match.present && !match.matched)
        return MHD_HTTP_PRECONDITION_FAILED;
    return none.matched ? MHD_HTTP_NOT_MODIFIED : 0;
}
