#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "lib/base/memory.h"

static const char hex_digits[] = "0123456789abcdef";

/* The length of the character at `bytes`, or 0 if it is not UTF-8. */
static size_t decode(const char *bytes, int32_t *character)
{
    ssize_t length =
        utf8proc_iterate((const uint8_t *)bytes, (ssize_t)strnlen(bytes, 4), character);
    return length > 0 ? (size_t)length : 0;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        int32_t character;
        size_t length = decode(text, &character);
        width += length ? (size_t)utf8proc_charwidth(character) : 1;
        text += length ? length : 1;
    }
    return width;
}

static bool is_control(int32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

static char *escape(struct arena *arena, const char *bytes, bool for_terminal)
{
    char *text = arena_alloc(arena, strlen(bytes) * 4 + 1), *out = text;
    while (*bytes) {
        int32_t character;
        size_t length = decode(bytes, &character);
        if (!length || (for_terminal && is_control(character))) {
            out += snprintf(out, 5, "\\x%02x", (unsigned char)*bytes++);
            continue;
        }
        if (character == '\\' && !for_terminal)
            *out++ = '\\';
        while (length--)
            *out++ = *bytes++;
    }
    return text;
}

char *text_printable(struct arena *arena, const char *bytes)
{
    return escape(arena, bytes, true);
}

char *text_escape(struct arena *arena, const char *bytes)
{
    return escape(arena, bytes, false);
}

static bool unhex_byte(const char *digits, uint8_t *out)
{
    char pair[3] = {0};
    memcpy(pair, digits, strnlen(digits, 2));
    *out = (uint8_t)strtoul(pair, NULL, 16);
    return strspn(pair, "0123456789abcdefABCDEF") == 2;
}

char *text_unescape(struct arena *arena, const char *text)
{
    char *bytes = arena_alloc(arena, strlen(text) + 1), *out = bytes;
    while (*text) {
        uint8_t byte;
        if (text[0] == '\\' && text[1] == 'x' && unhex_byte(text + 2, &byte) && byte) {
            *out++ = (char)byte;
            text += 4;
        } else {
            *out++ = *text;
            text += text[0] == '\\' && text[1] == '\\' ? 2 : 1;
        }
    }
    return bytes;
}

void text_hex(char *out, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++) {
        *out++ = hex_digits[*byte >> 4];
        *out++ = hex_digits[*byte & 15];
    }
    *out = '\0';
}

bool text_unhex(void *out, size_t size, const char *text)
{
    bool valid = strlen(text) == size * 2;
    for (size_t i = 0; valid && i < size; i++)
        valid = unhex_byte(text + i * 2, (uint8_t *)out + i);
    return valid;
}

bool text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memcpy(out, text, length);
    out[length] = '\0';
    return !text[length];
}

char *text_trim(char *text, const char *blanks)
{
    text += strspn(text, blanks);
    for (size_t length = strlen(text); length && strchr(blanks, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

bool text_number(const char *text, uint64_t least, uint64_t most, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno && *out >= least && *out <= most;
}

struct text_short text_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    struct text_short out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return out;
}

struct text_short text_duration(double seconds)
{
    struct text_short out;
    unsigned whole = seconds > 0 && seconds < 4e9 ? (unsigned)seconds : 0;
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.*f s", whole < 10 ? 2 : 0, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%u min %u s", whole / 60, whole % 60);
    else if (whole < 2 * 86400)
        snprintf(out.text, sizeof out.text, "%u h %u min", whole / 3600, whole / 60 % 60);
    else
        snprintf(out.text, sizeof out.text, "%u days", whole / 86400);
    return out;
}

static const struct {
    uint64_t seconds;
    const char *names[5];
} units[] = {
    {1, {"s", "sec", "secs", "second", "seconds"}},
    {60, {"m", "min", "mins", "minute", "minutes"}},
    {3600, {"h", "hr", "hrs", "hour", "hours"}},
    {86400, {"d", "day", "days"}},
    {604800, {"w", "week", "weeks"}},
};

/* 0 for a word that is no unit. */
static uint64_t unit_of(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            const char *name = units[i].names[j];
            if (strlen(name) == length && strncasecmp(word, name, length) == 0)
                return units[i].seconds;
        }
    }
    return 0;
}

bool text_parse_duration(const char *text, uint64_t *seconds)
{
    if (text_number(text, 0, DURATION_MAX, seconds))
        return true;
    *seconds = 0;
    do {
        if (!isdigit((unsigned char)*text))
            return false;
        char *end;
        uint64_t count = strtoull(text, &end, 10);
        text = end + strspn(end, " ");
        size_t length = strcspn(text, " 0123456789");
        uint64_t unit = unit_of(text, length);
        if (!unit || count > (DURATION_MAX - *seconds) / unit)
            return false;
        *seconds += count * unit;
        text += length + strspn(text + length, " ");
    } while (*text);
    return true;
}

#define WORD_MAX 64

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The letters that must be added, dropped, changed or swapped with a neighbour. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void text_suggest(struct suggestion *suggestion, const char *word)
{
    size_t typed = strlen(suggestion->typed), length = strlen(word);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t apart = distance(suggestion->typed, typed, word, length);
    if (apart <= (typed + 1) / 3 && (!suggestion->closest || apart < suggestion->distance)) {
        suggestion->closest = word;
        suggestion->distance = apart;
    }
}

#define BYTES_MAX 0x1p62

bool text_parse_bytes(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    static const char *const endings[] = {"", "B", "iB", "/s", "B/s", "iB/s"};
    char *rest;
    double amount = strtod(text, &rest);
    if (rest == text || rest != text + strspn(text, "0123456789."))
        return false;
    rest += strspn(rest, " ");
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    if (prefix) {
        amount *= (double)(UINT64_C(1024) << (10 * (prefix - prefixes)));
        rest++;
    }
    /* "Mb" may be meant as bits. */
    if (amount > BYTES_MAX || (amount > 0 && amount < 1) ||
        (prefix && isupper((unsigned char)rest[-1]) && *rest == 'b'))
        return false;
    *bytes = (uint64_t)amount;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (strcasecmp(rest, endings[i]) == 0)
            return true;
    }
    return false;
}
