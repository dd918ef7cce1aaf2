/* Writes the XML of an ASC MHL 2.0 manifest or chain to a descriptor. A failure is kept, and told
 * at the end. For one thread. */
#pragma once

#include "services/transfer/mhl/history.h"

struct list_writer_header {
    const char *host;
    time_t now;
    struct hashes content, structure; /* of the history's folder; they may be of no kind */
    struct strings patterns;
};

/* Why XML cannot hold the text, or NULL. No other text may be given to the functions below. */
const char *list_writer_refusal(const char *text);

struct list_writer *list_writer_begin_manifest(int fd, const struct list_writer_header *header);
/* `action` is "original", "verified" or "failed". */
void list_writer_add_file(struct list_writer *writer, const char *path,
                          const struct inventory_entry *entry, const char *action);
/* The entry's hashes are those of its content. */
void list_writer_add_folder(struct list_writer *writer, const char *path,
                            const struct inventory_entry *entry, struct hashes structure);
/* After all files and folders. */
void list_writer_add_reference(struct list_writer *writer, const char *path, const uint8_t *c4);

struct list_writer *list_writer_begin_chain(int fd);
void list_writer_add_generation(struct list_writer *writer,
                                const struct history_generation *generation);

/* Frees the writer, and gives the C4 ID of all that it wrote. */
bool list_writer_end(struct list_writer *writer, uint8_t c4[HASH_BYTES_MAX], struct error *error);
