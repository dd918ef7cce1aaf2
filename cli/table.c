#include "cli/table.h"

#include "lib/base/text.h"

#define GAP 2

struct table_row {
    struct table_row *next;
    size_t count;
    const char *cells[TABLE_COLUMNS_MAX];
};

void table_add_cells(struct table *table, const char *const *cells)
{
    struct table_row *row = arena_alloc(table->arena, sizeof *row);
    for (size_t i = 0; i < TABLE_COLUMNS_MAX && cells[i]; i++) {
        row->cells[i] = text_printable(table->arena, cells[i]);
        size_t width = text_width(row->cells[i]);
        if (width > table->widths[i])
            table->widths[i] = width;
        if (width)
            row->count = i + 1;
    }
    *(table->last ? &table->last->next : &table->first) = row;
    table->last = row;
}

void table_print(const struct table *table, FILE *out)
{
    for (const struct table_row *row = table->first; row; row = row->next) {
        size_t owed = 0;
        for (size_t i = 0; i < row->count; i++) {
            size_t spare = table->widths[i] - text_width(row->cells[i]);
            bool right = table->right & (1U << i);
            fprintf(out, "%*s%s", (int)(owed + (right ? spare : 0)), "", row->cells[i]);
            owed = GAP + (right ? 0 : spare);
        }
        fputc('\n', out);
    }
}
