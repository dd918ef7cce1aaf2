/* Both lines are fields between commas:
 *
 *   fourwire1,NAME,FINGERPRINT,PORT,LINK=ADDRESS,...,CHECK
 *   fourwire1-invite,SECRET,NAME,FINGERPRINT,PORT,LINK=ADDRESS,...,CHECK
 *
 * CHECK is the XXH32 of all before its comma. It catches a bad paste, not a forgery. After PORT, a
 * field that holds no address is passed over, so a later release may add some. The mesh's are
 * such: mesh-key=HEX, mesh-port=PORT and mesh-at=HOST/PORT, which needs no brackets for IPv6. So is
 * at=HOST/PORT. */
#include "proto/card.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "lib/base/address.h"
#include "lib/base/text.h"
#include "proto/overlay.h"
#include "proto/wire.h"

#define FAMILY "fourwire"
#define CARD_TAG FAMILY "1"
#define INVITATION_TAG CARD_TAG "-invite"
#define HEX "0123456789abcdef"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_hex(const char *text, size_t length)
{
    return strlen(text) == length && strspn(text, HEX) == length;
}

bool card_is_fingerprint(const char *text)
{
    return is_hex(text, LIMIT_FINGERPRINT);
}

bool card_is_name(const char *name)
{
    size_t length = strlen(name);
    return length <= LIMIT_NAME && strspn(name, ALPHANUMERIC) > 0 &&
           strspn(name, ALPHANUMERIC "._-") == length;
}

bool card_check_name(const char *name, struct error *error)
{
    return card_is_name(name) ||
           error_set(error, FAULT_USAGE,
                     "'%.100s' cannot be a name; use up to %d letters, digits, '.', '_' and '-', "
                     "starting with a letter or digit",
                     name, LIMIT_NAME);
}

static struct msg_peer empty_peer(struct arena *arena)
{
    return (struct msg_peer){.mesh_key = "",
                             .mesh_endpoint = "",
                             .at = "",
                             .introduced_by = "",
                             .endpoints.items =
                                 arena_alloc(arena, LIMIT_ADDRESSES * sizeof(struct msg_endpoint))};
}

static void add_endpoint(struct msg_peer *peer, const struct address *address, enum wire wire,
                         struct arena *arena)
{
    if (peer->endpoints.count < LIMIT_ADDRESSES)
        peer->endpoints.items[peer->endpoints.count++] = (struct msg_endpoint){
            arena_text(arena, address_format(address).text), wire_name(wire), "card"};
}

static void add_link(struct msg_peer *peer, const struct msg_link *link, struct arena *arena)
{
    for (size_t i = 0; i < link->addresses.count; i++) {
        struct subnet subnet;
        if (address_parse_subnet(link->addresses.items[i], &subnet) &&
            !(wire_parse(link->kind) == WIRE_MESH && address_is_link_local(&subnet.address)))
            add_endpoint(peer, &subnet.address, wire_parse(link->kind), arena);
    }
}

struct msg_peer card_describe(const char *name, const char *tls_sha256, uint16_t port,
                              const struct msg_link *links, size_t link_count, struct arena *arena)
{
    struct msg_peer peer = empty_peer(arena);
    peer.name = arena_text(arena, name);
    peer.tls_sha256 = arena_text(arena, tls_sha256);
    peer.port = port;
    for (enum wire wire = WIRE_THUNDERBOLT; wire_is_known(wire); wire++) {
        for (size_t i = 0; i < link_count; i++) {
            if (links[i].up && wire_parse(links[i].kind) == wire)
                add_link(&peer, &links[i], arena);
        }
    }
    return peer;
}

static struct text_short check_of(const char *text)
{
    struct text_short check;
    snprintf(check.text, sizeof check.text, "%08x", (unsigned)XXH32(text, strlen(text), 0));
    return check;
}

static char *add_place(char *line, const char *label, const char *place, struct arena *arena)
{
    const char *host;
    uint16_t port = 0;
    return place && hostport_parse(place, &host, &port, arena, &(struct error){0})
               ? arena_format(arena, "%s,%s=%s/%u", line, label, host, port)
               : line;
}

static char *add_mesh(char *line, const struct msg_peer *peer, struct arena *arena)
{
    if (!peer->mesh_key || !*peer->mesh_key)
        return line;
    line = arena_format(arena, "%s,mesh-key=%s", line, peer->mesh_key);
    if (peer->mesh_port)
        line = arena_format(arena, "%s,mesh-port=%u", line, (unsigned)peer->mesh_port);
    if (peer->mesh_tcp_port)
        line = arena_format(arena, "%s,mesh-tcp=%u", line, (unsigned)peer->mesh_tcp_port);
    return add_place(line, "mesh-at", peer->mesh_endpoint, arena);
}

static char *format(const char *head, const struct msg_peer *peer, struct arena *arena)
{
    char *line = arena_format(arena, "%s,%s,%s,%u", head, peer->name, peer->tls_sha256,
                              (unsigned)peer->port);
    for (size_t i = 0; i < peer->endpoints.count; i++)
        line = arena_format(arena, "%s,%s=%s", line, peer->endpoints.items[i].link,
                            peer->endpoints.items[i].address);
    line = add_place(add_mesh(line, peer, arena), "at", peer->at, arena);
    return arena_format(arena, "%s,%s", line, check_of(line).text);
}

char *card_format(const struct msg_peer *peer, struct arena *arena)
{
    return format(CARD_TAG, peer, arena);
}

char *card_format_invitation(const struct msg_peer *peer, const char *secret, struct arena *arena)
{
    return format(arena_format(arena, INVITATION_TAG ",%s", secret), peer, arena);
}

/* A terminal or a mail program may have broken the line anywhere, and a chat may have quoted it. */
static char *tidy(const char *line, struct arena *arena)
{
    char *clean = arena_alloc(arena, strlen(line) + 1), *out = clean;
    for (; *line; line++) {
        if (isgraph((unsigned char)*line) && !strchr("\"'`", *line))
            *out++ = *line;
    }
    return clean;
}

static const char *next_field(char **rest)
{
    const char *field = strsep(rest, ",");
    return field ? field : "";
}

static bool wrong_tag(const char *tag, bool invitation, struct error *error)
{
    if (strcmp(tag, CARD_TAG) == 0)
        return error_set(error, FAULT_USAGE,
                         "that is a card, not an invitation; give it to `fourwire peer add`");
    if (strcmp(tag, INVITATION_TAG) == 0)
        return error_set(error, FAULT_USAGE,
                         "that is an invitation, not a card; give it to `fourwire join`");
    if (strncmp(tag, FAMILY, strlen(FAMILY)) == 0 && isdigit((unsigned char)tag[strlen(FAMILY)]))
        return error_set(error, FAULT_USAGE,
                         "that line is damaged, or from a later release of fourwire than this one");
    return error_set(error, FAULT_USAGE,
                     "that is not %s; `fourwire %s` on the other machine prints one",
                     invitation ? "an invitation" : "a card", invitation ? "invite" : "id");
}

static bool strip_check(char *line)
{
    char *comma = strrchr(line, ',');
    if (!comma)
        return false;
    *comma = '\0';
    return strcmp(comma + 1, check_of(line).text) == 0;
}

void card_set_mesh(struct msg_peer *peer, const char *key, uint64_t port, const char *endpoint,
                   struct arena *arena)
{
    const char *host;
    uint16_t at = 0;
    if (!key || !is_hex(key, (size_t)2 * OVERLAY_KEY_SIZE))
        return;
    peer->mesh_key = arena_text(arena, key);
    peer->mesh_port = port;
    peer->mesh_endpoint = hostport_parse(endpoint, &host, &at, arena, &(struct error){0}) && at
                              ? hostport_format(host, at, arena)
                              : "";
}

bool card_set_at(struct msg_peer *peer, const char *at, struct arena *arena, struct error *error)
{
    const char *host;
    uint16_t port = (uint16_t)peer->port;
    if (!hostport_parse(at, &host, &port, arena, error))
        return false;
    peer->at = hostport_format(host, port, arena);
    return true;
}

static const char *read_place(char *field, struct arena *arena)
{
    const char *host = strsep(&field, "/");
    uint64_t port;
    return field && text_number(field, 1, UINT16_MAX, &port)
               ? hostport_format(host, (uint16_t)port, arena)
               : "";
}

static void read_fields(char *rest, struct msg_peer *out, struct arena *arena)
{
    const char *mesh_key = "", *mesh_endpoint = "";
    uint64_t mesh_port = 0, number;
    for (char *field; (field = strsep(&rest, ","));) {
        const char *label = strsep(&field, "=");
        struct address address;
        if (!field)
            continue;
        if (address_parse(field, &address))
            add_endpoint(out, &address, wire_parse(label), arena);
        else if (strcmp(label, "mesh-key") == 0)
            mesh_key = field;
        else if (strcmp(label, "mesh-port") == 0 && text_number(field, 1, UINT16_MAX, &number))
            mesh_port = number;
        else if (strcmp(label, "mesh-tcp") == 0 && text_number(field, 1, UINT16_MAX, &number))
            out->mesh_tcp_port = number;
        else if (strcmp(label, "mesh-at") == 0)
            mesh_endpoint = read_place(field, arena);
        else if (strcmp(label, "at") == 0)
            card_set_at(out, read_place(field, arena), arena, &(struct error){0});
    }
    card_set_mesh(out, mesh_key, mesh_port, mesh_endpoint, arena);
}

static bool read_peer(char *rest, struct msg_peer *out, struct arena *arena)
{
    *out = empty_peer(arena);
    out->name = next_field(&rest);
    out->tls_sha256 = next_field(&rest);
    if (!card_is_name(out->name) || !card_is_fingerprint(out->tls_sha256) ||
        !text_number(next_field(&rest), 1, UINT16_MAX, &out->port))
        return false;
    read_fields(rest, out, arena);
    return true;
}

/* `secret` is NULL for a card. */
static bool parse(const char *line, struct msg_peer *out, const char **secret, struct arena *arena,
                  struct error *error)
{
    char *rest = tidy(line, arena);
    bool whole = strip_check(rest);
    const char *tag = next_field(&rest);
    if (strcmp(tag, secret ? INVITATION_TAG : CARD_TAG) != 0)
        return wrong_tag(tag, secret != NULL, error);
    if (secret)
        *secret = next_field(&rest);
    if (whole && (!secret || is_hex(*secret, CARD_SECRET_LENGTH)) && read_peer(rest, out, arena))
        return true;
    return error_set(error, FAULT_USAGE,
                     "the %s is cut short or damaged; copy the whole line again",
                     secret ? "invitation" : "card");
}

bool card_parse(const char *line, struct msg_peer *out, struct arena *arena, struct error *error)
{
    return parse(line, out, NULL, arena, error);
}

bool card_parse_invitation(const char *line, struct msg_peer *out, const char **secret,
                           struct arena *arena, struct error *error)
{
    return parse(line, out, secret, arena, error);
}
