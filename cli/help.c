#include "cli/help.h"

#include <string.h>

#include "cli/arguments.h"
#include "cli/manual.h"

#define WIDTH 80
#define COMMAND_COLUMN 19
#define OPTION_COLUMN 24

/* Prints `length` bytes from the column `indent`, where the cursor is, in lines that fit. */
static void wrap(FILE *out, const char *text, size_t length, size_t indent)
{
    size_t column = indent;
    for (const char *end = text + length; text < end; text += strspn(text, " ")) {
        size_t word = strcspn(text, " \n");
        if (column > indent && column + 1 + word > WIDTH) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        column += (size_t)fprintf(out, "%s%.*s", column > indent ? " " : "", (int)word, text);
        text += word;
    }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *term, const char *text, size_t column)
{
    size_t used = (size_t)fprintf(out, "  %s", term);
    if (used + 2 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", (int)(column - used), "");
    wrap(out, text, strcspn(text, "\n"), column);
}

static void print_options(FILE *out, const struct command_option *option, struct arena *arena)
{
    for (; option && option->name; option++) {
        const char *letter = option->letter ? arena_format(arena, "-%c, ", option->letter) : "";
        print_entry(out,
                    arena_format(arena, "%4s--%s%s%s", letter, option->name,
                                 option->value ? " " : "", option->value ? option->value : ""),
                    option->help, OPTION_COLUMN);
    }
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return text + strspn(text, "\n");
}

void help_list(FILE *out, const char *family, struct arena *arena)
{
    if (family)
        fprintf(out, "usage: fourwire %s COMMAND ...\n\n", family);
    else
        fputs("usage: fourwire [--home DIR] [--json] COMMAND ...\n\n"
              "Moves files between your machines over the fastest wire they share.\n",
              out);
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (row->heading && !family)
            fprintf(out, "\n%s:\n", row->heading);
        else if (row->command && !row->command->hidden &&
                 (!family || arguments_member(row->command, family)))
            print_entry(out, row->command->name, row->command->summary, COMMAND_COLUMN);
    }
    if (family)
        return;
    fputs("\nOptions of every command:\n", out);
    print_options(out, command_common_options, arena);
    fputs("\nTo begin, run `fourwire up --detach` on two machines, `fourwire invite` on one\n"
          "and `fourwire join` on the other. `fourwire COMMAND --help` tells more.\n",
          out);
}

void help_describe(FILE *out, const struct command *command, struct arena *arena)
{
    fprintf(out, "usage: fourwire %s [OPTIONS]%s%s\n\n%s.\n", command->name,
            command->arguments ? " " : "", command->arguments ? command->arguments : "",
            command->summary);
    for (const char *line = command->details; line && *line; line = next_line(line)) {
        fputc('\n', out);
        wrap(out, line, strcspn(line, "\n"), 0);
    }
    fputs("\nOptions:\n", out);
    print_options(out, command->options, arena);
    print_options(out, command_common_options, arena);
    if (command->examples)
        fputs("\nExamples:\n", out);
    for (const char *line = command->examples; line && *line; line = next_line(line))
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
}

static bool run_help(struct invocation *self)
{
    struct strings words = self->arguments;
    const char *name = words.count ? words.items[0] : NULL;
    if (words.count == 2)
        name = arena_format(&self->arena, "%s %s", name, words.items[1]);
    const struct command *command = name ? arguments_find_command(name) : NULL;
    if (command_flag(self, "man"))
        manual_print(stdout);
    else if (command)
        help_describe(stdout, command, &self->arena);
    else if (!name || arguments_is_family(name))
        help_list(stdout, name, &self->arena);
    else
        return arguments_unknown_command(self, name);
    return true;
}

const struct command command_help = {
    .name = "help",
    .arguments = "[COMMAND]",
    .summary = "Show how to use a command",
    .most = 2,
    .offer = OFFER_COMMANDS,
    .options =
        (const struct command_option[]){
            {.name = "man", .help = "Print the source of the manual page"}, {0}},
    .run = run_help,
};
