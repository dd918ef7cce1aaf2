#include "services/transfer/disk/dir_journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "services/transfer/disk/journal.h"

struct home_path dir_journal_of(const struct context *ctx, const char *folder, const void *owner)
{
    char unique[48];
    snprintf(unique, sizeof unique, "%" PRIx64 "-%p", ctx->process, owner);
    return journal_of(ctx->home, folder, strlen(folder), unique);
}

void dir_journal_write(const struct context *ctx, const char *folder, const void *owner,
                       const char *peer)
{
    struct error error;
    struct msg_journal_record record = {.path = folder, .peer = peer, .process = ctx->process};
    if (!journal_write(dir_journal_of(ctx, folder, owner).path, &record, false, &error))
        log_warn("%s", error.text);
}

void dir_journal_remove(const struct context *ctx, const char *folder, const void *owner)
{
    unlink(dir_journal_of(ctx, folder, owner).path);
}
