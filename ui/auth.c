#include "ui/auth.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

#define BEARER "Bearer "
#define SCHEME "http://"

bool auth_host_is_local(const char *host)
{
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        uint64_t port;
        if (strncasecmp(host, names[i], length) == 0)
            return !host[length] ||
                   (host[length] == ':' && text_number(host + length + 1, 1, UINT16_MAX, &port));
    }
    return false;
}

bool auth_is_own_origin(const char *host, const char *origin, const char *fetch_site, bool changes)
{
    if (fetch_site && strcmp(fetch_site, "same-origin") != 0)
        return false;
    if (!origin)
        return !changes;
    return host && strncmp(origin, SCHEME, strlen(SCHEME)) == 0 &&
           strcasecmp(origin + strlen(SCHEME), host) == 0;
}

bool auth_has_token(const char *token, const char *authorization, const char *parameter)
{
    const char *shown = parameter;
    if (authorization && strncasecmp(authorization, BEARER, strlen(BEARER)) == 0)
        shown = authorization + strlen(BEARER);
    return shown && strlen(shown) == strlen(token) &&
           CRYPTO_memcmp(shown, token, strlen(token)) == 0;
}
