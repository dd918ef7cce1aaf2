#include "cli/help.h"

#include <ctype.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/command.h"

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
    fputs("\nExamples:\n"
          "  fourwire invite                       pair two machines: run this on one,\n"
          "  fourwire join                         and this on the other\n"
          "  fourwire send footage nas:            copy a folder to the inbox of nas\n"
          "  fourwire get nas:pool/cut.mov .       fetch a file from one of its shares\n"
          "  fourwire send photos nas:pool --mirror --detach\n"
          "                                        make its copy equal, in the background\n"
          "  fourwire offload /Volumes/A001 --to /Volumes/SSD --to nas:pool\n"
          "                                        make two verified copies of a card\n"
          "  fourwire mesh up                      reach your machines from anywhere\n"
          "\n`fourwire COMMAND --help` tells more.\n",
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

static const char opening[] =
    ".TH FOURWIRE 1 \"\" \"Fourwire " FOURWIRE_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "fourwire \\- move files between your machines over the fastest wire they share\n"
    ".SH SYNOPSIS\n"
    "\\fBfourwire\\fR [\\fB\\-\\-home\\fR \\fIDIR\\fR] [\\fB\\-\\-json\\fR] \\fICOMMAND\\fR ...\n"
    ".SH DESCRIPTION\n"
    "Fourwire copies files between paired machines over a Thunderbolt cable, Ethernet,\n"
    "Wi-Fi, its own IPsec mesh or a tailnet, in that order, and protects each wire\n"
    "as much as it needs.\n"
    ".PP\n"
    "To begin, run \\fBfourwire invite\\fR on one machine\n"
    "and \\fBfourwire join\\fR on the other.\n"
    ".SH OPTIONS\n"
    "Every command takes these, before or after its name.\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nAll was done.\n"
    ".TP\n.B 1\nIt failed, in whole or in part.\n"
    ".TP\n.B 2\nThere is a mistake in the command or the config.\n"
    ".TP\n.B 3\nNothing answered: not the peer, or not this node's own services.\n"
    ".TP\n.B 4\nSomething answered, but one end does not trust the other.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B FOURWIRE_HOME\n"
    "The default for \\fB\\-\\-home\\fR. With neither, the files below are used, and\n"
    "\\fBXDG_CONFIG_HOME\\fR, \\fBXDG_DATA_HOME\\fR and \\fBXDG_STATE_HOME\\fR move them.\n"
    ".SH FILES\n"
    ".TP\n.I \\(ti/.config/fourwire/fourwire.conf\nThe settings.\n"
    ".TP\n.I \\(ti/.local/share/fourwire/\nThe key, the peers and the default inbox.\n"
    ".TP\n.I \\(ti/.local/state/fourwire/\nLogs, journals and sockets.\n"
    ".SH SEE ALSO\n"
    ".BR fourwire.conf (5)\n";

/* Text in backquotes becomes bold. The rest is escaped so that it can be pasted into a shell. */
static void print_escaped(FILE *out, const char *text, size_t length)
{
    static const char special[] = "\\-'~^\"";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ti", "\\(ha", "\\(dq"};
    bool bold = false;
    for (size_t i = 0; i < length; i++) {
        const char *found = strchr(special, text[i]);
        if (text[i] == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", out);
        } else if (found) {
            fputs(escapes[found - special], out);
        } else {
            fputc(text[i], out);
        }
    }
}

static void print_word(FILE *out, const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    fputs(before, out);
    print_escaped(out, text, strlen(text));
    fputs(after, out);
}

/* "\&" keeps a line that starts with a full stop from being taken for a request. */
static void print_lines(FILE *out, const char *before_each, const char *text)
{
    while (text && *text) {
        size_t length = strcspn(text, "\n");
        fprintf(out, "%s\\&", before_each);
        print_escaped(out, text, length);
        fputc('\n', out);
        text = next_line(text);
    }
}

static void manual_options(FILE *out, const struct command_option *option)
{
    for (; option && option->name; option++) {
        fputs(".TP\n", out);
        if (option->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
        print_word(out, "\\fB\\-\\-", option->name, "\\fR");
        print_word(out, " \\fI", option->value, "\\fR");
        print_word(out, "\n\\&", option->help, ".\n");
    }
}

static void print_command(FILE *out, const struct command *command)
{
    print_word(out, ".SS \"fourwire ", command->name, "");
    print_word(out, " \\fI", command->arguments, "\\fR");
    print_word(out, "\"\n\\&", command->summary, ".\n");
    print_lines(out, ".PP\n", command->details);
    manual_options(out, command->options);
    if (!command->examples)
        return;
    fputs(".PP\n.RS 2\n.EX\n", out);
    print_lines(out, "", command->examples);
    fputs(".EE\n.RE\n", out);
}

static void print_heading(FILE *out, const char *heading)
{
    fputs(".SH COMMANDS: ", out);
    for (; *heading; heading++)
        fputc(toupper((unsigned char)*heading), out);
    fputc('\n', out);
}

static void manual_print(FILE *out)
{
    fputs(opening, out);
    manual_options(out, command_common_options);
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (row->heading)
            print_heading(out, row->heading);
        else if (!row->command->hidden)
            print_command(out, row->command);
    }
    fputs(closing, out);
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
