#include "services/mesh/ike/ident.h"

#include <openssl/err.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/address.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/mesh/ike/crypto.h"

#define KEY_ID_PREFIX "keyid:"
#define FQDN_SIZE_MAX 253
#define FQDN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define MAILBOX_SIZE_MAX 64
#define MAILBOX_LETTERS FQDN_LETTERS "!#$%&'*+/?^`{|}~"

static bool add_attribute(X509_NAME *name, char *attribute)
{
    char *equals = strchr(attribute, '=');
    if (!equals)
        return false;
    *equals = '\0';
    const char *field = text_trim(attribute, " "), *value = text_trim(equals + 1, " ");
    return *value && X509_NAME_add_entry_by_txt(name, strcmp(field, "E") ? field : "emailAddress",
                                                MBSTRING_UTF8, (const uint8_t *)value, -1, -1, 0);
}

/* The size of the DER, or 0. */
static size_t parse_dn(const char *text, uint8_t *out)
{
    X509_NAME *name = X509_NAME_new();
    crypto_require(name);
    char *copy = memory_text(text), *rest = copy;
    bool good = true;
    while (good && rest)
        good = add_attribute(name, strsep(&rest, ","));
    int size = good ? i2d_X509_NAME(name, NULL) : 0;
    size = size > 0 && size <= IKE_ID_SIZE_MAX ? i2d_X509_NAME(name, &out) : 0;
    free(copy);
    X509_NAME_free(name);
    ERR_clear_error();
    return size > 0 ? (size_t)size : 0;
}

static bool is_host_name(const char *text)
{
    size_t size = strspn(text, FQDN_LETTERS);
    return size && size <= FQDN_SIZE_MAX && !text[size];
}

static bool is_mail_address(const char *text)
{
    size_t size = strspn(text, MAILBOX_LETTERS);
    return size && size <= MAILBOX_SIZE_MAX && text[size] == '@' && is_host_name(text + size + 1);
}

bool ident_parse(const char *text, struct ident *out, struct error *error)
{
    *out = (struct ident){0};
    uint8_t *value = out->bytes + 4;
    size_t size = strlen(text);
    struct address address;
    if (!strncmp(text, KEY_ID_PREFIX, strlen(KEY_ID_PREFIX))) {
        const char *hex = text + strlen(KEY_ID_PREFIX);
        out->bytes[0] = ID_KEY;
        size = strlen(hex) / 2;
        if (!size || size > IKE_ID_SIZE_MAX || !text_unhex(value, size, hex))
            return error_set(error, FAULT_USAGE, "a key id is keyid: and 1 to %d bytes in hex",
                             IKE_ID_SIZE_MAX);
    } else if (strchr(text, '=')) {
        out->bytes[0] = ID_DN;
        if (!(size = parse_dn(text, value)))
            return error_set(error, FAULT_USAGE,
                             "a distinguished name is like \"C=CH, O=Example, CN=edge\", and "
                             "takes %d bytes at most",
                             IKE_ID_SIZE_MAX);
    } else if (address_parse(text, &address)) {
        out->bytes[0] = address.family == AF_INET ? ID_IPV4 : ID_IPV6;
        size = address_size(&address);
        memcpy(value, address.bytes, sizeof address.bytes);
    } else if (is_host_name(text) || is_mail_address(text)) {
        out->bytes[0] = is_host_name(text) ? ID_FQDN : ID_MAIL;
        text_copy((char *)value, IKE_ID_SIZE_MAX, text);
    } else {
        return error_set(
            error, FAULT_USAGE,
            "an identity is a host name, a mail or IP address, a distinguished name or keyid:HEX");
    }
    out->size = 4 + size;
    return true;
}

struct ident ident_of_key(const uint8_t key[OVERLAY_KEY_SIZE])
{
    /* RFC 8410 4 */
    uint8_t info[12 + OVERLAY_KEY_SIZE] = {0x30, 0x2a, 0x30, 0x05, 0x06, 0x03,
                                           0x2b, 0x65, 0x70, 0x03, 0x21, 0x00};
    memcpy(info + 12, key, OVERLAY_KEY_SIZE);
    struct ident ident = {.bytes = {ID_KEY}, .size = 4 + SHA_DIGEST_LENGTH};
    crypto_require(EVP_Digest(info, sizeof info, ident.bytes + 4, NULL, EVP_sha1(), NULL));
    return ident;
}

static X509_NAME *read_dn(struct cursor value)
{
    const uint8_t *end = value.next;
    X509_NAME *name =
        value.left <= 2 * IKE_ID_SIZE_MAX ? d2i_X509_NAME(NULL, &end, (long)value.left) : NULL;
    ERR_clear_error();
    if (name && end == value.next + value.left)
        return name;
    X509_NAME_free(name);
    return NULL;
}

static bool same_dn(struct cursor a, struct cursor b)
{
    X509_NAME *first = read_dn(a), *second = read_dn(b);
    bool same = first && second && X509_NAME_cmp(first, second) == 0;
    X509_NAME_free(first);
    X509_NAME_free(second);
    return same;
}

static bool is_text(uint8_t type)
{
    return type == ID_FQDN || type == ID_MAIL;
}

static uint8_t folded(uint8_t letter, uint8_t type)
{
    return is_text(type) && letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool ident_matches(const struct ident *ident, struct cursor body)
{
    struct cursor own = cursor_over(ident->bytes + 4, ident->size - 4);
    uint8_t type = cursor_number(&body, 4) >> 24;
    if (type != ident->bytes[0])
        return false;
    if (type == ID_DN)
        return same_dn(own, body);
    bool same = own.left == body.left;
    while (same && own.left)
        same = folded(cursor_number(&own, 1), type) == folded(cursor_number(&body, 1), type);
    return same;
}

struct ident_text ident_format(struct cursor body)
{
    struct ident_text out = {0};
    uint8_t type = cursor_number(&body, 4) >> 24;
    struct address address = {.family = type == ID_IPV4 ? AF_INET : AF_INET6};
    X509_NAME *name = type == ID_DN ? read_dn(body) : NULL;
    if (name) {
        X509_NAME_oneline(name, out.text, sizeof out.text);
        X509_NAME_free(name);
    } else if ((type == ID_IPV4 || type == ID_IPV6) && body.left == address_size(&address)) {
        cursor_copy(&body, address.bytes, body.left);
        text_copy(out.text, sizeof out.text, address_format(&address).text);
    } else if (is_text(type)) {
        cursor_copy(&body, out.text, body.left < sizeof out.text ? body.left : sizeof out.text - 1);
    } else {
        int used = type == ID_KEY ? snprintf(out.text, sizeof out.text, KEY_ID_PREFIX)
                                  : snprintf(out.text, sizeof out.text, "type %u:", type);
        text_hex(out.text + used, body.next, body.left < 40 ? body.left : 40);
    }
    for (char *letter = out.text; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    return out;
}
