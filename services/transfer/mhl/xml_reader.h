/* The XML half of list_reader.h. Its paths are as the list spells them. No I/O. */
#pragma once

#include "services/transfer/mhl/list_item.h"

struct xml_reader *xml_reader_new(list_take_fn *take, void *context);
bool xml_reader_feed(struct xml_reader *reader, struct blob piece, struct error *error);
void xml_reader_free(struct xml_reader *reader);

/* Before any use of libxml2, which would otherwise set itself up with no lock. */
void xml_prepare_library(void);
