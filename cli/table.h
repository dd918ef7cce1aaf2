/* Columns for people. Start from {.arena = ...}; the first row is the headings, if there are any.
 */
#pragma once

#include <stdio.h>

#include "lib/base/arena.h"

#define TABLE_COLUMNS_MAX 12

struct table {
    struct arena *arena;
    unsigned right; /* bit N aligns column N to the right */
    struct table_row *first, *last;
    size_t widths[TABLE_COLUMNS_MAX];
};

/* The cells may hold any bytes; they are copied and made printable. */
#define table_add(table, ...) table_add_cells(table, (const char *const[]){__VA_ARGS__, NULL})
void table_add_cells(struct table *table, const char *const *cells);
void table_print(const struct table *table, FILE *out);
