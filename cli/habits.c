#include "cli/habits.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/memory.h"

static const struct habit {
    const char *letters;
    const char *words; /* each between spaces */
    const char *advice;
} habits[] = {
    {"rltpHXS", " recursive links times perms hard-links xattrs sparse ",
     "drop it, since folders, links, modes, times, attributes and holes are always copied"},
    {"a", " archive ",
     "drop it, since folders, links, modes and times are always copied; add --overwrite to replace "
     "files that differ, losing their old contents unless a trash keeps them"},
    {"z", " compress-level compress-choice skip-compress ",
     "drop it, since compression is automatic"},
    {"P", " progress partial partial-dir append append-verify info stats human-readable ",
     "drop it, since progress is always shown, and the same command resumes a job"},
    {"", " delete del delete-before delete-during delete-delay delete-after ",
     "use --mirror, which moves to the trash what the source lacks or has changed; try it with -n "
     "first"},
    {"", " delete-excluded ", "there is none: --mirror leaves excluded files alone"},
    {"", " bwlimit ", "use --limit with a unit, such as --limit 5M"},
    {"e", " rsh rsync-path port ",
     "drop it and name a paired node, as in nas:, since no ssh is used"},
    {"og", " group numeric-ids chown ", "use --owners, which copies owners and groups by name"},
    {"i", " itemize-changes ", "use -v"},
    {"b", " backup backup-dir suffix ",
     "drop it, since a peer keeps what is replaced in its trash; or use --keep-both"},
    {"", " ignore-existing ",
     "drop it, since without --overwrite a file that differs is only reported"},
    {"I", " ignore-times size-only ", "use --checksum to compare by content"},
    {"fFC", " filter cvs-exclude ", "use --include, --exclude and --exclude-from"},
    {"R", " relative ", "use --files-from, which keeps the folders of each name"},
    {"W", " inplace whole-file no-whole-file modify-window ",
     "drop it, since that is chosen for each file and volume"},
    {"", " timeout contimeout ", "use --retry TIME for how long to wait for a peer"},
    {"", " mkpath ", "drop it, since missing folders are always made"},
    {"LD", " copy-links devices specials link-dest remove-source-files ", "there is none"},
};

static bool command_has(const struct command *command, const char *word, char letter)
{
    for (const struct command_option *option = command->options; option->name; option++) {
        if (word ? strcmp(option->name, word) == 0 : option->letter == letter)
            return true;
    }
    return false;
}

/* Adds to `found` how `typed` spells the habit, if it does. */
static const char *add_spelling(const char *found, const struct habit *habit,
                                const struct command *command, const char *typed,
                                struct arena *arena)
{
    if (strncmp(typed, "--", 2) == 0) {
        const char *word = arena_copy(arena, typed + 2, strcspn(typed + 2, "="));
        bool known = strstr(habit->words, arena_format(arena, " %s ", word)) &&
                     !command_has(command, word, 0);
        return known && !strstr(found, word) ? arena_format(arena, "%s --%s", found, word) : found;
    }
    for (const char *letter = habit->letters; *typed == '-' && *letter; letter++) {
        const char *spelling = arena_format(arena, " -%c", *letter);
        if (strchr(typed, *letter) && !command_has(command, NULL, *letter) &&
            !strstr(found, spelling))
            found = arena_format(arena, "%s%s", found, spelling);
    }
    return found;
}

const char *habits_explain(const struct command *command, int argc, char **argv,
                           struct arena *arena)
{
    const char *line = NULL;
    for (const struct habit *habit = habits; habit < habits + COUNT_OF(habits); habit++) {
        const char *found = "";
        for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
            found = add_spelling(found, habit, command, argv[i], arena);
        if (*found)
            line = arena_format(arena, "%s%s%s: %s", line ? line : "", line ? ". " : "", found + 1,
                                habit->advice);
    }
    return line;
}

const char *habits_command(const char *name, struct arena *arena)
{
    static const struct {
        const char *names; /* each between commas */
        const char *meant;
    } commands[] = {
        {",mirror,sync,backup,", "send --mirror"},
        {",cp,copy,put,push,upload,", "send"},
        {",pull,fetch,download,receive,", "get"},
        {",pair,", "invite"},
        {",unpair,", "peer remove"},
        {",peer list,peer ls,", "peers"},
        {",shares,", "share list"},
        {",restore,", "trash restore"},
        {",start,", "up --detach"},
        {",stop,", "down"},
        {",version,", "--version"},
    };
    for (size_t i = 0; !strchr(name, ',') && i < COUNT_OF(commands); i++) {
        if (strstr(commands[i].names, arena_format(arena, ",%s,", name)))
            return commands[i].meant;
    }
    return NULL;
}

bool habits_check_places(struct invocation *self)
{
    /* The destination of a `get` is always local, and has advice of its own. */
    for (size_t i = 0; i + (self->command == &command_get) < self->arguments.count; i++) {
        const char *typed = self->arguments.items[i], *colon = typed + strcspn(typed, ":/");
        const char *at = memchr(typed, '@', (size_t)(colon - typed));
        bool url = strncmp(typed, "rsync://", 8) == 0 || strncmp(typed, "ssh://", 6) == 0;
        if (*colon != ':' || !(at || url || colon[1] == ':') ||
            lstat(typed, &(struct stat){0}) == 0)
            continue;
        if (!at)
            return error_set(
                &self->error, FAULT_USAGE,
                "'%.200s' is not a place on a peer; write PEER:SHARE/PATH, with a name "
                "from `fourwire peers`",
                typed);
        return error_set(
            &self->error, FAULT_USAGE,
            "'%.200s' names a user, but there is no login; write %.*s:SHARE/PATH, with a "
            "name from `fourwire peers`",
            typed, (int)(colon - at - 1), at + 1);
    }
    return true;
}
