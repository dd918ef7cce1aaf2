#include "services/gateway/refusal.h"

const char *refusal_name(enum refusal reason)
{
    static const char *const names[REFUSAL_COUNT] = {
        [REFUSAL_UNKNOWN_LINK] = "unknown_link", [REFUSAL_NOT_PRIVATE] = "not_private",
        [REFUSAL_NEEDS_TLS] = "needs_tls",       [REFUSAL_NOT_ADVERTISED] = "not_advertised",
        [REFUSAL_HANDSHAKE] = "handshake",       [REFUSAL_BAD_REQUEST] = "bad_request",
        [REFUSAL_TOO_SLOW] = "too_slow",         [REFUSAL_TOO_MANY] = "too_many",
        [REFUSAL_NOT_PAIRED] = "not_paired",     [REFUSAL_TICKET] = "ticket",
        [REFUSAL_INVITATION] = "invitation"};
    return names[reason];
}

void refusal_note(struct refusals *refusals, enum refusal reason, const struct conn_info *info,
                  const struct admission *admission, const char *why)
{
    refusals->counts[reason]++;
    if (log_allow(&refusals->limits[reason]))
        log_warn("refused %s%s on %s (%s): %s", reason == REFUSAL_NEEDS_TLS ? "plain from " : "",
                 address_format(&info->remote).text, admission->interface,
                 wire_name(admission->link), why);
}
