#include "cli/arguments.h"

#include <getopt.h>
#include <string.h>

#include "cli/habits.h"
#include "lib/base/text.h"

#define OPTIONS_MAX (2 * COMMAND_OPTIONS_MAX)
#define FIRST_CODE 256 /* past every letter */
#define CODE_ARGUMENT 1

/* The options in force, in getopt's form: those of every command, then the command's own. */
struct grammar {
    const struct command_option *declared[OPTIONS_MAX];
    size_t count, common;
    struct option options[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
};

static void declare(struct grammar *grammar, const struct command_option *option)
{
    for (; option && option->name; option++) {
        grammar->declared[grammar->count] = option;
        grammar->options[grammar->count] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_CODE + (int)grammar->count};
        grammar->count++;
        char *end = grammar->letters + strlen(grammar->letters);
        if (option->letter)
            *end++ = option->letter;
        if (option->letter && option->value)
            *end = ':';
    }
}

static size_t place_of(const struct grammar *grammar, int code)
{
    size_t place = 0;
    while (place < grammar->count && grammar->options[place].val != code)
        place++;
    return place;
}

const struct command *arguments_find_command(const char *name)
{
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (row->command && strcmp(row->command->name, name) == 0)
            return row->command;
    }
    return NULL;
}

const char *arguments_member(const struct command *command, const char *family)
{
    size_t length = strlen(family);
    bool member =
        command && strncmp(command->name, family, length) == 0 && command->name[length] == ' ';
    return member ? command->name + length + 1 : NULL;
}

bool arguments_is_family(const char *word)
{
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (arguments_member(row->command, word))
            return true;
    }
    return false;
}

bool arguments_unknown_command(struct invocation *self, const char *name)
{
    struct suggestion spelling = {.typed = name};
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (row->command && !row->command->hidden)
            text_suggest(&spelling, row->command->name);
    }
    const char *meant = habits_command(name, &self->arena);
    if (meant || spelling.closest)
        return error_set(&self->error, FAULT_USAGE, "no command '%s'; did you mean `fourwire %s`?",
                         name, meant ? meant : spelling.closest);
    return error_set(&self->error, FAULT_USAGE, "no command '%s'; see `fourwire --help`", name);
}

static bool refuse_option(struct invocation *self, const struct grammar *grammar, int argc,
                          char **argv)
{
    const char *typed = argv[optind - 1];
    size_t place = place_of(grammar, optopt);
    if (place < grammar->count)
        return error_set(&self->error, FAULT_USAGE, "--%s %s", grammar->declared[place]->name,
                         grammar->declared[place]->value ? "needs a value" : "takes no value");
    if (optopt && (optopt & 0xff) >= 0x80)
        return error_set(&self->error, FAULT_USAGE,
                         "an option has a character that is not ASCII, such as a pasted dash; type "
                         "it again with plain hyphens");
    bool copies = self->command == &command_send || self->command == &command_get;
    const char *habits = copies ? habits_explain(self->command, argc, argv, &self->arena) : NULL;
    if (habits)
        return error_set(&self->error, FAULT_USAGE, "%s", habits);
    typed = optopt ? arena_format(&self->arena, "-%c", optopt)
                   : arena_copy(&self->arena, typed, strcspn(typed, "="));
    struct suggestion spelling = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < grammar->count; i++)
        text_suggest(&spelling, grammar->declared[i]->name);
    if (spelling.closest)
        return error_set(&self->error, FAULT_USAGE, "no option '%s'; did you mean --%s?", typed,
                         spelling.closest);
    return error_set(&self->error, FAULT_USAGE, "no option '%s'; see `fourwire %s%s--help`", typed,
                     self->command ? self->command->name : "", self->command ? " " : "");
}

/* Only flags, as in -qqq, can outnumber the words, and their repeats mean nothing. */
static void append(struct invocation *self, struct strings *list, const char *item, int argc)
{
    if (!list->items)
        list->items = arena_alloc(&self->arena, (size_t)argc * sizeof *list->items);
    if (list->count < (size_t)argc)
        list->items[list->count++] = item;
}

static void take_own(struct invocation *self, size_t place, int argc, struct buffer *order)
{
    size_t before = self->values[place].count;
    append(self, &self->values[place], optarg ? optarg : "", argc);
    if (self->values[place].count > before)
        buffer_add(order, &(uint8_t){(uint8_t)place}, 1);
}

static void take_common(struct invocation *self, const char *name, struct arguments *out)
{
    if (strcmp(name, "home") == 0)
        out->home = optarg;
    out->help |= strcmp(name, "help") == 0;
    out->version |= strcmp(name, "version") == 0;
    self->json |= strcmp(name, "json") == 0;
}

/* musl's getopt stops at a lone "-", where others take it for an argument. */
static int next_option(const struct grammar *grammar, int argc, char **argv)
{
    int at = optind ? optind : 1;
    int code = getopt_long(argc, argv, grammar->letters, grammar->options, NULL);
    if (code >= 0 || grammar->letters[0] != '-' || at >= argc || strcmp(argv[at], "-") != 0)
        return code;
    optarg = argv[at];
    optind = at + 1;
    return CODE_ARGUMENT;
}

/* Until the command is known this stops at the first word, which it leaves at `optind`. */
static bool read_options(struct invocation *self, int argc, char **argv, struct arguments *out)
{
    struct grammar grammar = {.letters = {self->command ? '-' : '+', ':'}};
    declare(&grammar, command_common_options);
    grammar.common = grammar.count;
    declare(&grammar, self->command ? self->command->options : NULL);
    struct buffer order = {0};
    bool ok = true;
    optind = 0;
    for (int code; ok && (code = next_option(&grammar, argc, argv)) >= 0;) {
        size_t place = place_of(&grammar, code);
        if (code == CODE_ARGUMENT)
            append(self, &self->arguments, optarg, argc);
        else if (place == grammar.count)
            ok = refuse_option(self, &grammar, argc, argv);
        else if (place < grammar.common)
            take_common(self, grammar.declared[place]->name, out);
        else
            take_own(self, place - grammar.common, argc, &order);
    }
    if (order.size)
        self->order =
            (struct blob){(uint8_t *)arena_copy(&self->arena, order.data, order.size), order.size};
    buffer_free(&order);
    while (self->command && optind < argc)
        append(self, &self->arguments, argv[optind++], argc);
    return ok;
}

static bool check_count(struct invocation *self)
{
    const struct command *command = self->command;
    const char *usage =
        arena_format(&self->arena, "usage: fourwire %s%s%s", command->name,
                     command->arguments ? " " : "", command->arguments ? command->arguments : "");
    size_t given = self->arguments.count;
    for (size_t i = 0; command->options && command->options[i].name; i++)
        given += command->options[i].replaces_argument && self->values[i].count;
    if (given < command->least)
        return error_set(&self->error, FAULT_USAGE, "an argument is missing; %s", usage);
    if (self->arguments.count > command->most)
        return error_set(&self->error, FAULT_USAGE, "'%s' is one argument too many; %s",
                         self->arguments.items[command->most], usage);
    return true;
}

bool arguments_parse(struct invocation *self, int argc, char **argv, struct arguments *out)
{
    *out = (struct arguments){0};
    /* Looked for first, so that a mistake in an earlier option is reported as JSON too. */
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        self->json |= strcmp(argv[i], "--json") == 0;
    while (!self->command) {
        if (!read_options(self, argc, argv, out))
            return false;
        if (optind >= argc)
            return true;
        argc -= optind;
        argv += optind;
        const char *name =
            out->family ? arena_format(&self->arena, "%s %s", out->family, *argv) : *argv;
        self->command = arguments_find_command(name);
        if (!self->command && !arguments_is_family(name))
            return arguments_unknown_command(self, name);
        out->family = name;
    }
    return read_options(self, argc, argv, out) && (out->help || out->version || check_count(self));
}
