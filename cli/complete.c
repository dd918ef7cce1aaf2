/* `complete`, which the scripts in packaging/completion call, so that they never go stale. */
#include <string.h>

#include "cli/arguments.h"
#include "cli/job_client.h"
#include "cli/location.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "lib/node/peers.h"
#include "proto/job.h"

#define REMOTE_MS 2000 /* for a listing, while the shell waits */

/* What the words before the cursor amount to. */
struct line {
    const struct command *command;
    const char *family;
    const struct command_option *awaiting; /* its value comes next */
    const char *home;
    size_t arguments;
    bool only_arguments; /* after "--" */
    const char *partial; /* the word at the cursor */
};

struct remote_folder {
    const struct line *line;
    const char *typed; /* up to its colon or last slash */
    struct arena *arena;
};

static const struct command_option *find_in(const struct command_option *option, const char *word)
{
    for (; option && option->name; option++) {
        if (word[1] == '-' ? strcmp(word + 2, option->name) == 0
                           : word[1] == option->letter && !word[2])
            return option;
    }
    return NULL;
}

static void take_option(struct line *line, const char *word)
{
    const struct command_option *option = find_in(command_common_options, word);
    if (!option && line->command)
        option = find_in(line->command->options, word);
    line->awaiting = option && option->value ? option : NULL;
    line->only_arguments = strcmp(word, "--") == 0;
    if (strncmp(word, "--home=", strlen("--home=")) == 0)
        line->home = word + strlen("--home=");
}

static void take_word(struct line *line, const char *word, struct arena *arena)
{
    if (line->awaiting) {
        if (strcmp(line->awaiting->name, "home") == 0)
            line->home = word;
        line->awaiting = NULL;
    } else if (word[0] == '-' && word[1] && !line->only_arguments) {
        take_option(line, word);
    } else if (line->command) {
        line->arguments++;
    } else {
        line->family = line->family ? arena_format(arena, "%s %s", line->family, word) : word;
        line->command = arguments_find_command(line->family);
    }
}

static void suggest(const struct line *line, const char *word, const char *meaning)
{
    if (strncmp(word, line->partial, strlen(line->partial)) == 0)
        printf("%s\t%s\n", word, meaning);
}

static void suggest_options(const struct line *line, const struct command_option *option,
                            struct arena *arena)
{
    for (; option && option->name; option++)
        suggest(line, arena_format(arena, "--%s", option->name), option->help);
}

static void suggest_commands(const struct line *line, const char *family, struct arena *arena)
{
    const char *previous = "";
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        const struct command *command = row->command;
        if (!command || command->hidden || (family && !arguments_member(command, family)))
            continue;
        const char *name = family ? arguments_member(command, family) : command->name;
        const char *word = arena_copy(arena, name, strcspn(name, " "));
        if (strcmp(word, previous) != 0)
            suggest(line, word, strchr(name, ' ') ? "Has commands of its own" : command->summary);
        previous = word;
    }
}

static void suggest_peers(struct invocation *self, const struct line *line, const char *suffix)
{
    struct peers peers;
    if (!peers_load(&self->home, &peers, &self->arena, &self->error))
        return;
    for (size_t i = 0; i < peers.count; i++)
        suggest(line, arena_format(&self->arena, "%s%s", peers.items[i].name, suffix), "A peer");
}

static void on_entry(void *context, const struct msg_job_note *note)
{
    struct remote_folder *folder = context;
    const char *word = arena_format(folder->arena, "%s%s%s", folder->typed, note->path,
                                    job_note_type(note->type) == NOTE_FOLDER ? "/" : "");
    bool hidden = *note->path == '.' && folder->line->partial[strlen(folder->typed)] != '.';
    if (job_note_kind(note->kind) == NOTE_ENTRY && !hidden &&
        strcmp(word, text_printable(folder->arena, word)) == 0)
        suggest(folder->line, word, "On the peer");
}

static bool is_in_time(void *context, const struct msg_job *job, struct error *error)
{
    (void)context;
    return job->seconds * 1000 < REMOTE_MS || error_set(error, FAULT_FAILED, "too slow");
}

/* The word at the cursor is PEER:PATH. */
static void suggest_remote(struct invocation *self, const struct line *line)
{
    struct msg_job_request request = {.action = job_action_name(ACTION_LS), .start_ms = 1};
    const char *slash = strrchr(line->partial, '/');
    const char *end = slash ? slash : strchr(line->partial, ':');
    struct remote_folder folder = {
        line, arena_copy(&self->arena, line->partial, (size_t)(end + 1 - line->partial)),
        &self->arena};
    struct job_watcher watcher = {.note = on_entry, .check = is_in_time, .context = &folder};
    if (location_split(folder.typed, &request.peer, &request.remote, &self->arena, &self->error))
        job_client_run(self, &request, -1, &watcher, &(struct msg_job){0});
}

static unsigned offer_at(const struct line *line, bool option)
{
    if (line->awaiting)
        return line->awaiting->offer;
    return !option && line->command && line->arguments < line->command->most ? line->command->offer
                                                                             : 0;
}

static bool run_complete(struct invocation *self)
{
    struct line line = {.partial = self->arguments.items[self->arguments.count - 1]};
    for (size_t i = 0; i + 1 < self->arguments.count; i++)
        take_word(&line, self->arguments.items[i], &self->arena);
    bool option = *line.partial == '-' && !line.awaiting && !line.only_arguments;
    unsigned offer = offer_at(&line, option);
    if (line.home && !home_find(&self->home, line.home, &self->error))
        offer &= ~(unsigned)(OFFER_PEERS | OFFER_REMOTES);
    if (offer & OFFER_REMOTES && line.partial[strcspn(line.partial, ":/")] == ':') {
        puts("remote");
        suggest_remote(self, &line);
        return true;
    }
    puts(offer & OFFER_FILES ? "files" : offer & OFFER_FOLDERS ? "folders" : "words");
    if (option) {
        suggest_options(&line, line.command ? line.command->options : NULL, &self->arena);
        suggest_options(&line, command_common_options, &self->arena);
    } else if (!line.awaiting && !line.command) {
        suggest_commands(&line, line.family, &self->arena);
    }
    if (offer & OFFER_COMMANDS)
        suggest_commands(&line, NULL, &self->arena);
    if (offer & (OFFER_PEERS | OFFER_REMOTES))
        suggest_peers(self, &line, offer & OFFER_REMOTES ? ":" : "");
    for (size_t i = 0; offer & OFFER_SERVICES && i < STACK_SIZE; i++)
        suggest(&line, stack_services[i], "A service");
    return true;
}

const struct command command_complete = {
    .name = "complete",
    .arguments = "-- WORD...",
    .summary = "Say what may follow the start of a command line",
    .details = "The last WORD is the one being typed. The first line of the answer is files or "
               "folders if the shell should offer those too, remote for paths on a peer, else "
               "words. Each further line is a "
               "word, a tab and its meaning.",
    .least = 1,
    .most = COMMAND_ANY,
    .hidden = true,
    .run = run_complete,
};
