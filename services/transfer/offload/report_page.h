/* The page of --report: one HTML file that needs no other, and no script. */
#pragma once

#include "services/transfer/offload/verdict.h"

/* Fails unless the path can be written, is not on the card, and holds a report or nothing. */
bool report_page_check(const char *path, const struct card *card, struct error *error);
/* An earlier report there is kept, with a number after its name. */
bool report_page_write(const struct offload *offload, const struct erase_verdict *verdict,
                       struct error *error);
