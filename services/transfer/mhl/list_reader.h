/* Parses a hash list, piece by piece: an ASC MHL 2 manifest or chain, an MHL 1 file, or a receipt.
 * It expands no entity and fetches nothing. Each path that it gives has passed path_check, and so
 * stays inside the folder. No I/O. */
#pragma once

#include "services/transfer/mhl/list_item.h"

/* `name` is the file's, which alone tells the lines of md5sum from a receipt's. */
struct list_reader *list_reader_new(const char *name, list_take_fn *take, void *context);
/* An empty piece ends the list. After a failure, only free it. */
bool list_reader_feed(struct list_reader *reader, struct blob piece, struct error *error);
void list_reader_free(struct list_reader *reader);

/* Whether a file that begins so may be a receipt. */
bool list_reader_sees_receipt(struct blob start);
