#include "services/transfer/receiver/entry_options.h"

#include "lib/config/config.h"
#include "lib/os/permissions.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/version_name.h"

static const char *why_no_owners(const struct job *job)
{
    if (!job->config->owners)
        return "owners are not applied, here or to later files: the receiving node needs "
               "`owners = yes` under [node] in its config";
    if (!permissions_may_give_files())
        return "owners are not applied, here or to later files: the receiving node must run as "
               "root, and be restarted once its config has `owners = yes`";
    return NULL;
}

static void warn_once(struct recv_state *state, atomic_bool *told, const char *warning)
{
    if (!state->warning && !atomic_exchange(told, true))
        state->warning = warning;
}

static void screen_ownership(struct recv_state *state, struct msg_entry *entry, bool is_written)
{
    struct destination *dest = state->dest;
    const struct msg_copy_options *options = &dest->job->request.options;
    const char *refusal = options->owners ? why_no_owners(dest->job) : NULL;
    if (refusal && is_written)
        warn_once(state, &dest->told_of_owners, refusal);
    if (refusal || !options->owners)
        entry->owner.size = 0;
    bool foreign = entry->acl.size && (char)*entry->acl.data != permissions_acl_kind();
    if (foreign && entry->acl.size > 1 && is_written)
        warn_once(state, &dest->told_of_acls,
                  "ACLs are not applied, here or to later files: those of Linux and macOS do not "
                  "translate; each copy's mode gives nobody more than its ACL did");
    if (foreign || !options->acls)
        entry->acl.size = 0;
}

bool entry_options_apply(struct recv_state *state, struct msg_entry *entry, bool is_written)
{
    screen_ownership(state, entry, is_written);
    state->sent_path = entry->path;
    if (!entry->version)
        return true;
    if (!state->dest->job->request.options.keep_both || entry->type == ENTRY_FOLDER)
        return error_fail(&state->error, CAUSE_PROTOCOL,
                          "the peer sent a version that was not asked for");
    if (!version_name(entry->path, entry->version, state->version_path))
        return error_fail(&state->error, CAUSE_LIMIT, "its path is too long to add a version to");
    entry->path = state->version_path;
    return path_check(entry->path, &state->error);
}

bool entry_options_keeps_newer(struct recv_state *state, const struct msg_entry *entry,
                               const struct stat *status)
{
    struct timespec time = stat_modified(status);
    bool later = time.tv_sec > entry->mtime ||
                 (time.tv_sec == entry->mtime && (uint64_t)time.tv_nsec > entry->mtime_ns);
    return state->dest->job->request.options.update && later && S_ISREG(status->st_mode) &&
           (entry->type == ENTRY_FILE || entry->type == ENTRY_HARDLINK) &&
           !volume_has_time(&state->dest->volume, status, entry);
}
