#include "services/transfer/disk/mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "services/transfer/disk/journal.h"

struct home_path mark_of(const struct site *site, const char *folder, const void *owner)
{
    char unique[48];
    snprintf(unique, sizeof unique, "%" PRIx64 "-%p", site->process, owner);
    return journal_of(site->home, folder, strlen(folder), unique);
}

void mark_write(const struct site *site, const char *folder, const void *owner, const char *peer)
{
    struct error error;
    struct msg_journal_record record = {.path = folder, .peer = peer, .process = site->process};
    if (!journal_write(mark_of(site, folder, owner).path, &record, false, &error))
        log_warn("%s", error.text);
}

void mark_remove(const struct site *site, const char *folder, const void *owner)
{
    unlink(mark_of(site, folder, owner).path);
}
