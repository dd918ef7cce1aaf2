/* Who may use the page. No I/O. */
#pragma once

#include <stdbool.h>

#define AUTH_TOKEN_BYTES 16
#define AUTH_TOKEN_LENGTH (2 * AUTH_TOKEN_BYTES)

/* A site that points its own name at 127.0.0.1 still sends that name as Host. Any port passes, as
 * an ssh tunnel may change it. `host` may be NULL. */
bool auth_host_is_local(const char *host);
/* Whether the page itself made the request, by the headers Origin and Sec-Fetch-Site, which may be
 * NULL. A request that `changes` something must name its origin. */
bool auth_is_own_origin(const char *host, const char *origin, const char *fetch_site, bool changes);
/* From the Authorization header or the `token` parameter; either may be NULL. */
bool auth_has_token(const char *token, const char *authorization, const char *parameter);
