#include "services/transfer/disk/sorted_names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static int compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void read_run(struct sorted_names *sorted, DIR *folder)
{
    sorted->text.size = sorted->count = sorted->next = 0;
    while (!sorted->ended && sorted->count < SORTED_NAMES_RUN) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        sorted->ended = !entry;
        sorted->failure = entry ? 0 : errno;
        if (entry) {
            buffer_add(&sorted->text, entry->d_name, strlen(entry->d_name) + 1);
            sorted->count++;
        }
    }
    if (!sorted->count)
        return;
    sorted->names = memory_resize(sorted->names, sorted->count, sizeof *sorted->names);
    const char *name = (const char *)sorted->text.data;
    for (size_t i = 0; i < sorted->count; i++, name += strlen(name) + 1)
        sorted->names[i] = name;
    qsort(sorted->names, sorted->count, sizeof *sorted->names, compare);
}

const char *sorted_names_next(struct sorted_names *sorted, DIR *folder)
{
    if (sorted->next == sorted->count)
        read_run(sorted, folder);
    errno = sorted->failure;
    return sorted->next < sorted->count ? sorted->names[sorted->next++] : NULL;
}

void sorted_names_free(struct sorted_names *sorted)
{
    buffer_free(&sorted->text);
    free(sorted->names);
}
