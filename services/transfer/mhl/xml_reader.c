#include "services/transfer/mhl/xml_reader.h"

#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/mhl/limits.h"

#define STEP_BYTES (16 << 10) /* given to the parser at once, so that a limit is seen in time */
#define BLANKS " \t\r\n"

enum format {
    FORMAT_MHL1,
    FORMAT_MANIFEST,
    FORMAT_CHAIN,
};

/* Where the items are. Only these are read; what else a list holds is passed over. */
static const struct place {
    enum format format;
    enum list_item_type type;
    const char *path;
} places[] = {
    {FORMAT_MHL1, LIST_FILE, "/hashlist/hash"},
    {FORMAT_MANIFEST, LIST_FILE, "/hashlist/hashes/hash"},
    {FORMAT_MANIFEST, LIST_FOLDER, "/hashlist/hashes/directoryhash"},
    {FORMAT_MANIFEST, LIST_REFERENCE, "/hashlist/references/hashlistreference"},
    {FORMAT_MANIFEST, LIST_PATTERN, "/hashlist/processinfo/ignore/pattern"},
    {FORMAT_CHAIN, LIST_GENERATION, "/ascmhldirectory/hashlist"},
};

struct attributes {
    const xmlChar **fields; /* five for each: name, prefix, namespace, value and its end */
    int count;
};

struct xml_reader {
    xmlParserCtxtPtr parser;
    list_take_fn *take;
    void *context;
    struct error error; /* has a fault once it has failed */
    size_t unparsed;    /* bytes that were fed since the last tag or text */
    enum format format;
    bool ended;

    unsigned depth, item_depth; /* the latter is 0 outside an item */
    char where[MHL_XML_DEPTH_MAX * (LIMIT_WORD + 1) + 1];
    bool gathers, failed_hash; /* of the element that is open */
    size_t length;
    char text[LIMIT_PATH + 1];

    struct list_item item;
    char path[LIMIT_PATH + 1], previous[LIMIT_PATH + 1];
    uint8_t hashes[HASH_KINDS][HASH_BYTES_MAX];
};

static void refuse(struct xml_reader *reader, enum cause cause, const char *reason)
{
    if (!reader->error.fault)
        error_fail(&reader->error, cause, "line %d: %s", xmlSAX2GetLineNumber(reader->parser),
                   reason);
    xmlStopParser(reader->parser);
}

/* "" if it is absent. A long one is cut, and then equals nothing that is looked for. */
static struct text_short attribute(struct attributes attributes, const char *name)
{
    struct text_short value = {""};
    for (const xmlChar **field = attributes.fields; attributes.count--; field += 5) {
        if (!field[1] && strcmp((const char *)field[0], name) == 0)
            snprintf(value.text, sizeof value.text, "%.*s", (int)(field[4] - field[3]), field[3]);
    }
    return value;
}

static void read_number(struct xml_reader *reader, char *text, uint64_t *out)
{
    text = text_trim(text, BLANKS);
    if (*text && !text_number(text, 0, LIMIT_NUMBER - 1, out))
        refuse(reader, CAUSE_CORRUPT, "a size or a number is not a whole number");
}

static void begin_document(struct xml_reader *reader, const char *name,
                           struct attributes attributes)
{
    struct text_short version = attribute(attributes, "version");
    if (strcmp(name, "ascmhldirectory") == 0)
        reader->format = FORMAT_CHAIN;
    else if (strcmp(name, "hashlist") != 0)
        refuse(reader, CAUSE_CORRUPT, "it is XML, but not a hash list");
    else if (strncmp(version.text, "2.", 2) == 0)
        reader->format = FORMAT_MANIFEST;
    else if (strncmp(version.text, "1.", 2) != 0)
        refuse(reader, CAUSE_CORRUPT, "its version is neither 1 nor 2");
}

static void begin_item(struct xml_reader *reader, struct attributes attributes)
{
    for (const struct place *place = places; place < places + COUNT_OF(places); place++) {
        if (place->format != reader->format || strcmp(place->path, reader->where) != 0)
            continue;
        reader->item_depth = reader->depth;
        reader->item = (struct list_item){.type = place->type, .path = "", .size = LIST_NO_SIZE};
        reader->gathers = place->type == LIST_PATTERN;
        read_number(reader, attribute(attributes, "sequencenr").text, &reader->item.number);
    }
}

static void on_start(void *context, const xmlChar *local, const xmlChar *prefix, const xmlChar *uri,
                     int namespace_count, const xmlChar **namespaces, int count, int defaulted,
                     const xmlChar **fields)
{
    (void)prefix, (void)uri, (void)namespaces, (void)defaulted;
    struct xml_reader *reader = context;
    const char *name = (const char *)local;
    struct attributes attributes = {fields, count};
    reader->unparsed = reader->length = 0;
    if (++reader->depth > MHL_XML_DEPTH_MAX || count + namespace_count > MHL_XML_ATTRIBUTES_MAX) {
        refuse(reader, CAUSE_LIMIT, "it is over the limit of 64 levels, or of 64 attributes");
        return;
    }
    snprintf(strchr(reader->where, '\0'), LIMIT_WORD + 2, "/%.*s", (int)strcspn(name, "/"), name);
    reader->gathers = reader->item_depth && reader->depth == reader->item_depth + 1 &&
                      strcmp(name, "metadata") != 0;
    reader->failed_hash = strcmp(attribute(attributes, "action").text, "failed") == 0;
    if (reader->depth == 1)
        begin_document(reader, name, attributes);
    else if (!reader->item_depth)
        begin_item(reader, attributes);
    else if (reader->gathers && strcmp(name, "path") == 0)
        read_number(reader, attribute(attributes, "size").text, &reader->item.size);
}

static void on_text(void *context, const xmlChar *text, int size)
{
    struct xml_reader *reader = context;
    reader->unparsed = 0;
    if (!reader->gathers)
        return;
    if ((size_t)size > LIMIT_PATH - reader->length) {
        refuse(reader, CAUSE_LIMIT, "a path or a hash is over the limit of 4095 bytes");
        return;
    }
    memcpy(reader->text + reader->length, text, (size_t)size);
    reader->length += (size_t)size;
}

/* MHL 1 writes XXH32 in decimal, and XXH64 in either order of bytes. Some writers drop zeros. */
static bool parse_old_xxhash(const char *name, const char *text, enum hash_kind kind, uint8_t *out)
{
    size_t size = hash_size(1U << kind), digits = strspn(text, "0123456789abcdefABCDEF");
    uint64_t value = strtoull(text, NULL, 16);
    if (kind == HASH_XXH32 ? !text_number(text, 0, UINT32_MAX, &value)
                           : !digits || digits > 16 || text[digits])
        return false;
    for (size_t i = 0; i < size; i++, value >>= 8)
        out[strcmp(name, "xxhash64") == 0 ? i : size - 1 - i] = (uint8_t)value;
    return true;
}

static void end_hash(struct xml_reader *reader, const char *name)
{
    enum hash_kind kind = hash_named(name);
    bool is_old = reader->format == FORMAT_MHL1 && strncmp(name, "xxhash", 6) == 0;
    if (is_old)
        kind = name[6] ? HASH_XXH64 : HASH_XXH32;
    if (kind == HASH_KINDS || reader->failed_hash)
        return;
    const char *text = text_trim(reader->text, BLANKS);
    if (is_old ? parse_old_xxhash(name, text, kind, reader->hashes[kind])
               : hash_parse(kind, text, reader->hashes[kind]))
        reader->item.hashes.kinds |= 1U << kind;
    else
        refuse(reader, CAUSE_CORRUPT, "a hash is not as long as its kind, or has a wrong digit");
}

static void end_field(struct xml_reader *reader, const char *name)
{
    bool is_old = reader->format == FORMAT_MHL1;
    if (strcmp(name, is_old ? "file" : "path") == 0) {
        reader->item.path = memcpy(reader->path, reader->text, reader->length + 1);
        /* As it is written on Windows. */
        for (char *at = reader->path; is_old && !strchr(reader->text, '/') && *at; at++)
            *at = (char)(*at == '\\' ? '/' : *at);
    } else if (strcmp(name, "previousPath") == 0) {
        reader->item.previous = memcpy(reader->previous, reader->text, reader->length + 1);
    } else if (strcmp(name, "size") == 0) {
        read_number(reader, reader->text, &reader->item.size);
    } else {
        end_hash(reader, name);
    }
}

static void end_item(struct xml_reader *reader)
{
    uint8_t bytes[HASH_ALL_BYTES];
    struct list_item *item = &reader->item;
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        memcpy(bytes + hash_offset(item->hashes.kinds, kind), reader->hashes[kind],
               hash_size(item->hashes.kinds & 1U << kind));
    }
    struct list_item whole = *item;
    struct error error;
    whole.hashes.bytes = bytes;
    if (whole.type == LIST_PATTERN)
        whole.path = reader->text;
    reader->item_depth = 0;
    if (!reader->take(reader->context, &whole, &error))
        refuse(reader, error.cause, error.text);
}

static void on_end(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
    (void)prefix, (void)uri;
    struct xml_reader *reader = context;
    if (reader->error.fault)
        return;
    reader->text[reader->length] = '\0';
    if (reader->depth == reader->item_depth)
        end_item(reader);
    else if (reader->gathers)
        end_field(reader, (const char *)name);
    *strrchr(reader->where, '/') = '\0';
    reader->gathers = false;
    reader->unparsed = 0;
    reader->ended = !--reader->depth;
}

/* Comes before anything that it declares is read. */
static void on_doctype(void *context, const xmlChar *name, const xmlChar *id, const xmlChar *url)
{
    (void)name, (void)id, (void)url;
    refuse(context, CAUSE_CORRUPT, "it has a DOCTYPE, which no hash list needs");
}

void xml_prepare_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);
}

struct xml_reader *xml_reader_new(list_take_fn *take, void *context)
{
    xml_prepare_library();
    xmlSAXHandler handler = {.initialized = XML_SAX2_MAGIC,
                             .startElementNs = on_start,
                             .endElementNs = on_end,
                             .characters = on_text,
                             .ignorableWhitespace = on_text,
                             .cdataBlock = on_text,
                             .internalSubset = on_doctype};
    struct xml_reader *reader = memory_zeroed(sizeof *reader);
    reader->take = take;
    reader->context = context;
    reader->parser = xmlCreatePushParserCtxt(&handler, reader, NULL, 0, NULL);
    if (!reader->parser)
        abort();
    xmlCtxtUseOptions(reader->parser, XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    return reader;
}

static void parse(struct xml_reader *reader, const uint8_t *bytes, size_t size)
{
    reader->unparsed += size;
    int failure = xmlParseChunk(reader->parser, (const char *)bytes, (int)size, !size);
    const xmlError *why = failure ? xmlCtxtGetLastError(reader->parser) : NULL;
    char reason[200];
    snprintf(reason, sizeof reason, "it is not valid XML: %s",
             why && why->message ? why->message : "");
    reason[strcspn(reason, "\n")] = '\0';
    if (!size && !reader->ended)
        refuse(reader, CAUSE_CORRUPT, "it is cut short");
    else if (failure)
        refuse(reader, CAUSE_CORRUPT, reason);
    else if (reader->unparsed > MHL_XML_TAG_BYTES_MAX)
        refuse(reader, CAUSE_LIMIT, "a tag or a comment is over the limit of 128 KiB");
}

bool xml_reader_feed(struct xml_reader *reader, struct blob piece, struct error *error)
{
    if (!piece.size)
        parse(reader, NULL, 0);
    for (size_t at = 0; at < piece.size && !reader->error.fault; at += STEP_BYTES)
        parse(reader, piece.data + at, piece.size - at < STEP_BYTES ? piece.size - at : STEP_BYTES);
    if (reader->error.fault)
        *error = reader->error;
    return !reader->error.fault;
}

void xml_reader_free(struct xml_reader *reader)
{
    xmlFreeParserCtxt(reader->parser);
    free(reader);
}
