#include "services/transfer/mhl/list_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <libxml/chvalid.h>
#include <libxml/xmlwriter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/mhl/xml_reader.h"

#define YEAR_10000 253402300800

struct list_writer {
    xmlTextWriterPtr xml;
    int fd;
    int number; /* the errno of the first failure */
    struct hasher *hasher;
    struct text_short now;
    const char *section; /* the list of items that is open, or NULL */
};

const char *list_writer_refusal(const char *text)
{
    for (utf8proc_ssize_t size; *text; text += size) {
        utf8proc_int32_t character;
        size = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
        if (size < 0)
            return "is not UTF-8";
        if (!xmlIsCharQ(character))
            return character < ' ' ? "has a control character" : "has a character that XML forbids";
    }
    return NULL;
}

/* It never fails, because libxml2 would print that. */
static int on_bytes(void *context, const char *bytes, int size)
{
    struct list_writer *writer = context;
    hash_add(writer->hasher, bytes, (size_t)size);
    if (!writer->number && !file_write_all(writer->fd, bytes, (size_t)size))
        writer->number = errno;
    return size;
}

static void check(struct list_writer *writer, int result)
{
    if (result < 0 && !writer->number)
        writer->number = ENOMEM;
}

static void open_element(struct list_writer *writer, const char *name)
{
    check(writer, xmlTextWriterStartElement(writer->xml, (const xmlChar *)name));
}

static void add_attribute(struct list_writer *writer, const char *name, const char *value)
{
    check(writer,
          xmlTextWriterWriteAttribute(writer->xml, (const xmlChar *)name, (const xmlChar *)value));
}

static void add_number(struct list_writer *writer, const char *name, uint64_t value)
{
    struct text_short number;
    snprintf(number.text, sizeof number.text, "%" PRIu64, value);
    add_attribute(writer, name, number.text);
}

/* `text` may be NULL. */
static void close_element(struct list_writer *writer, const char *text)
{
    if (text)
        check(writer, xmlTextWriterWriteString(writer->xml, (const xmlChar *)text));
    check(writer, xmlTextWriterEndElement(writer->xml));
}

static void add_element(struct list_writer *writer, const char *name, const char *text)
{
    open_element(writer, name);
    close_element(writer, text);
}

/* "" for a time that the schema's dates cannot hold. */
static struct text_short format_date(time_t when)
{
    struct text_short date = {""};
    struct tm parts;
    if (when >= 0 && when < YEAR_10000 && gmtime_r(&when, &parts))
        strftime(date.text, sizeof date.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return date;
}

static struct list_writer *begin(int fd, const char *root, const char *space)
{
    xml_prepare_library();
    struct list_writer *writer = memory_zeroed(sizeof *writer);
    writer->fd = fd;
    writer->hasher = hash_begin(1U << HASH_C4);
    writer->xml = xmlNewTextWriter(xmlOutputBufferCreateIO(on_bytes, NULL, writer, NULL));
    check(writer, xmlTextWriterSetIndent(writer->xml, 1));
    check(writer, xmlTextWriterSetIndentString(writer->xml, (const xmlChar *)"  "));
    check(writer, xmlTextWriterStartDocument(writer->xml, NULL, "UTF-8", NULL));
    open_element(writer, root);
    add_attribute(writer, "xmlns", space);
    return writer;
}

/* `action` may be NULL. */
static void add_hashes(struct list_writer *writer, struct hashes hashes, const char *action)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (!(hashes.kinds & HASH_ASC_KINDS & 1U << kind))
            continue;
        open_element(writer, hash_name(kind));
        if (action)
            add_attribute(writer, "action", action);
        add_attribute(writer, "hashdate", writer->now.text);
        close_element(writer, hash_format(kind, hash_get(hashes, kind)).text);
    }
}

static void add_folder_hashes(struct list_writer *writer, struct hashes content,
                              struct hashes structure)
{
    open_element(writer, "content");
    add_hashes(writer, content, NULL);
    close_element(writer, NULL);
    open_element(writer, "structure");
    add_hashes(writer, structure, NULL);
    close_element(writer, NULL);
}

static void add_process(struct list_writer *writer, const struct list_writer_header *header)
{
    open_element(writer, "processinfo");
    add_element(writer, "process", "transfer");
    if (header->content.kinds) {
        open_element(writer, "roothash");
        add_folder_hashes(writer, header->content, header->structure);
        close_element(writer, NULL);
    }
    open_element(writer, "ignore");
    for (size_t i = 0; i < header->patterns.count; i++)
        add_element(writer, "pattern", header->patterns.items[i]);
    close_element(writer, NULL);
    close_element(writer, NULL);
}

struct list_writer *list_writer_begin_manifest(int fd, const struct list_writer_header *header)
{
    struct list_writer *writer = begin(fd, "hashlist", "urn:ASC:MHL:v2.0");
    writer->now = format_date(header->now);
    add_attribute(writer, "version", "2.0");
    open_element(writer, "creatorinfo");
    add_element(writer, "creationdate", writer->now.text);
    add_element(writer, "hostname", header->host);
    open_element(writer, "tool");
    add_attribute(writer, "version", FOURWIRE_VERSION);
    close_element(writer, "Fourwire");
    close_element(writer, NULL);
    add_process(writer, header);
    return writer;
}

/* A section is opened only for its first item, as the schema allows no empty one. */
static void open_item(struct list_writer *writer, const char *section, const char *name)
{
    if (!writer->section || strcmp(writer->section, section) != 0) {
        if (writer->section)
            close_element(writer, NULL);
        open_element(writer, section);
        writer->section = section;
    }
    open_element(writer, name);
}

static void add_path(struct list_writer *writer, const char *path,
                     const struct inventory_entry *entry)
{
    struct text_short modified = format_date(entry->modified.tv_sec);
    open_element(writer, "path");
    if (entry->type == INVENTORY_FILE)
        add_number(writer, "size", entry->size);
    if (*modified.text)
        add_attribute(writer, "lastmodificationdate", modified.text);
    close_element(writer, path);
}

void list_writer_add_file(struct list_writer *writer, const char *path,
                          const struct inventory_entry *entry, const char *action)
{
    open_item(writer, "hashes", "hash");
    add_path(writer, path, entry);
    add_hashes(writer, entry->hashes, action);
    close_element(writer, NULL);
}

void list_writer_add_folder(struct list_writer *writer, const char *path,
                            const struct inventory_entry *entry, struct hashes structure)
{
    open_item(writer, "hashes", "directoryhash");
    add_path(writer, path, entry);
    add_folder_hashes(writer, entry->hashes, structure);
    close_element(writer, NULL);
}

static void end_link(struct list_writer *writer, const char *path, const uint8_t *c4)
{
    add_element(writer, "path", path);
    add_element(writer, "c4", hash_format(HASH_C4, c4).text);
    close_element(writer, NULL);
}

void list_writer_add_reference(struct list_writer *writer, const char *path, const uint8_t *c4)
{
    open_item(writer, "references", "hashlistreference");
    end_link(writer, path, c4);
}

struct list_writer *list_writer_begin_chain(int fd)
{
    return begin(fd, "ascmhldirectory", "urn:ASC:MHL:DIRECTORY:v2.0");
}

void list_writer_add_generation(struct list_writer *writer,
                                const struct history_generation *generation)
{
    open_element(writer, "hashlist");
    add_number(writer, "sequencenr", generation->number);
    end_link(writer, generation->name, generation->c4);
}

bool list_writer_end(struct list_writer *writer, uint8_t c4[HASH_BYTES_MAX], struct error *error)
{
    check(writer, xmlTextWriterEndDocument(writer->xml));
    xmlFreeTextWriter(writer->xml);
    hash_end(writer->hasher, c4);
    int number = writer->number;
    free(writer);
    if (number)
        error_format(error, FAULT_FAILED, number, "cannot write it");
    return !number;
}
