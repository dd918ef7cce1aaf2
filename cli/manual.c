#include "cli/manual.h"

#include <ctype.h>
#include <string.h>

#include "cli/command.h"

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
    "To begin, run \\fBfourwire up \\-\\-detach\\fR on two machines, \\fBfourwire invite\\fR\n"
    "on one and \\fBfourwire join\\fR on the other.\n"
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
        text += length + strspn(text + length, "\n");
    }
}

static void print_options(FILE *out, const struct command_option *option)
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
    print_options(out, command->options);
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

void manual_print(FILE *out)
{
    fputs(opening, out);
    print_options(out, command_common_options);
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        if (row->heading)
            print_heading(out, row->heading);
        else if (!row->command->hidden)
            print_command(out, row->command);
    }
    fputs(closing, out);
}
