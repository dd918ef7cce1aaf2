/* `complete`, which the scripts in packaging/completion call, so that they never go stale. */
#include <string.h>

#include "cli/arguments.h"
#include "lib/daemon/stack.h"
#include "lib/node/peers.h"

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
    if ((line->home && !home_find(&self->home, line->home, &self->error)) ||
        !peers_load(&self->home, &peers, &self->arena, &self->error))
        return;
    for (size_t i = 0; i < peers.count; i++)
        suggest(line, arena_format(&self->arena, "%s%s", peers.items[i].name, suffix), "A peer");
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
               "folders if the shell should offer those too, else words. Each further line is a "
               "word, a tab and its meaning.",
    .least = 1,
    .most = COMMAND_ANY,
    .hidden = true,
    .run = run_complete,
};
